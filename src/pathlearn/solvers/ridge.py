"""Ridge regression, with the penalty chosen by validation."""

from pathlearn.solvers.design_matrix import DesignMatrix
from pathlearn.solvers.moment_space import solve_in_moment_space
from pathlearn.solvers.ridge_validation import RidgeFit, RidgeSettings
from pathlearn.solvers.sample_space import solve_in_sample_space


def solve_ridge(design: DesignMatrix, settings: RidgeSettings) -> RidgeFit:
    """Solve the smaller linear system: that of the features, or that of the rows."""
    if design.feature_count > design.row_count:
        return solve_in_sample_space(design.collect_rows(), settings, design.thread_count)
    return solve_in_moment_space(
        design.compute_moments(), design.feature_count, design.folds, settings, design.thread_count
    )
