"""What the commands do, callable from Python. Nothing here prints."""

from pathlearn.workflow.backtest import run_backtest
from pathlearn.workflow.backtest_result import Backtest
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.description import describe_model
from pathlearn.workflow.diagnosis import Diagnosis, diagnose_file_evaluation, diagnose_model
from pathlearn.workflow.evaluation import FileEvaluation, evaluate_file, evaluate_model
from pathlearn.workflow.file_backtest import backtest_file
from pathlearn.workflow.file_fitting import fit_file
from pathlearn.workflow.fitting import fit_model
from pathlearn.workflow.intervals import predict_interval, predict_set
from pathlearn.workflow.replicates import average_replicates
from pathlearn.workflow.source import DataSource
from pathlearn.workflow.tables import generate_feature_tables, generate_prediction_tables

__all__ = [
    "Backtest",
    "DataSource",
    "Diagnosis",
    "Evaluation",
    "FileEvaluation",
    "average_replicates",
    "backtest_file",
    "describe_model",
    "diagnose_file_evaluation",
    "diagnose_model",
    "evaluate_file",
    "evaluate_model",
    "fit_file",
    "fit_model",
    "generate_feature_tables",
    "generate_prediction_tables",
    "predict_interval",
    "predict_set",
    "run_backtest",
]
