from keras_cases.launch import run_cases


def test_tensorflow(device):
    run_cases("cases_tensorflow.py", "tensorflow", device)
