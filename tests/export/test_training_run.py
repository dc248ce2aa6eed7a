import numpy as np

from nbmagic.export.training_run import record_training_run


def test_record_stores_only_the_names_of_row_level_options_and_objects():
    options = {"cv": (((0, 1), (2,)),), "test": ..., "positive": object(), "time": False}
    options["bins"] = {("loan", 1): np.array([1.0, 2.5])}
    training_run = record_training_run(options, "y", ["x", "y"])
    assert training_run.options == {"time": False, "bins": {("loan", 1): (1.0, 2.5)}}
    assert training_run.unstored_options == ("cv", "test", "positive")
