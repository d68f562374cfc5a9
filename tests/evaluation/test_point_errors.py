import numpy as np
import pytest

from epiflow.evaluation.point_errors import point_errors


def test_a_worked_example():
    assert point_errors([10, 20, 0, 50], [12, 15, 1, 50]) == pytest.approx(
        {
            "mse": 7.5,
            "mae": 2,
            "mape": (20 + 25 + 0) / 3,
            "rmse": 7.5**0.5,
            "rrmse": (7.5 / 2870) ** 0.5,
            "nrmse": 7.5**0.5 / 20,
            "r2": 1 - 30 / 1400,
        }
    )


@pytest.mark.filterwarnings("error")
def test_a_measure_that_would_divide_by_zero_is_nan():
    errors = point_errors([0, 0], [0, 0])
    assert [name for name, value in errors.items() if np.isnan(value)] == ["mape", "rrmse", "nrmse", "r2"]
    assert np.isnan(point_errors([0.1] * 3, [1, 2, 3])["r2"])
    assert np.isnan(list(point_errors([], []).values())).all()
