from keras_cases.launch import run_cases


def test_lightning(device):
    run_cases("cases_lightning.py", "torch", device, needs=["lightning"])
