from keras_cases.launch import run_cases


def test_jax(device):
    run_cases("cases_jax.py", "jax", device)
