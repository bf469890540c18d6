"""Unweighted test RMSE on the paper's experiment, with default settings."""

from tables import format_duration, print_header, print_row
from timing import measure_time

from pathlearn import FNNRegressor, SignatureRegressor, datasets, rmse
from pathlearn.datasets.paper import PUBLISHED_RMSE

MODELS = {
    'FNNRegressor("integral", 40)': FNNRegressor("integral", 40, causal=True, random_state=0),
    "FNNRegressor()": FNNRegressor(causal=True, random_state=0),
    "SignatureRegressor(7)": SignatureRegressor(7, causal=True),
}


def main():
    X_train, X_test, targets = datasets.paper_experiment()
    print_header("Test RMSE (fit time)", *map(str.capitalize, targets))
    for model_type in ("network", "signature"):
        cells = [f"{PUBLISHED_RMSE[target_name][model_type]:.3f}" for target_name in targets]
        print_row(f"The paper's {model_type} model", *cells)
    for model_name, model in MODELS.items():
        # Warm-up: loads the compiled kernels.
        model.fit(X_train[:200], targets["running maximum"][0][:200])
        cells = []
        for y_train, y_test in targets.values():
            seconds = measure_time(model.fit, X_train, y_train)
            cells.append(f"{rmse(y_test, model.predict(X_test)):.4f} ({format_duration(seconds)})")
        print_row(f"`{model_name}`", *cells)


if __name__ == "__main__":
    main()
