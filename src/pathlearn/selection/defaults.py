"""Every tuned constant of the searches, with its reason.

Constants that define what a saved model computes, such as bins and grids, stay beside that code.
So do tolerances for rounding and block sizes, which do not change what is chosen.
"""

from typing import NamedTuple

import numpy as np


class AdamPlan(NamedTuple):
    step_count: int
    batch_size: int
    learning_rate: float


class Weighting(NamedTuple):
    """A member's weight is its error over the best's, to the power of minus ``exponent``."""

    uses_absolute_error: bool  # Otherwise the squared error.
    exponent: float
    min_weight: float  # With less, it is not worth its time in predictions.


# Splits

# Fewer causal paths than this cannot fill the folds, so they count as long series, split in time.
FOLD_COUNT = 5
# With more samples no model here can memorize them, so copies are not searched for.
MAX_SAMPLES_FOR_COPY_SEARCH = 10_000
# Copies stay together only if that leaves enough distinct samples to validate on.
MIN_UNITS_PER_FOLD = 2
# The first forward split trains on this fraction of the rows, and the rest are held out in turn.
FIRST_TRAINING_FRACTION = 0.25

# Dependence between rows

# Laboratories repeat a measurement a few times; a larger cluster is a class or a batch.
MAX_REPLICATE_COUNT = 12
# Samples that vary in one parameter have such a gap by chance, but fewer than half of them do.
REPLICATE_DISTANCE_RATIO = 4.0
MIN_CLOSE_REPLICATE_FRACTION = 0.6
# Rounded labels of a precise target make up to this fraction of the neighbors equal by chance.
MIN_LABELED_REPLICATE_FRACTION = 0.3
# A series with fewer windows is one unit, as with crops of a recording.
MIN_WINDOW_COUNT = 20
# A subsample of windows has fewer overlaps, and other paths have none.
MIN_OVERLAPPING_FRACTION = 0.25
MIN_CONSISTENT_LINK_FRACTION = 0.9
# With less of the labels' variance within its series, a window is a view of a labeled recording.
MAX_WITHIN_RECORDING_VARIANCE = 0.05
# Shorter paths cannot show common shocks, nor fill the forward splits.
MIN_PANEL_LENGTH = 50
MIN_LONG_SERIES_LENGTH = 100
# Markets have different holidays.
MIN_SHARED_TIMESTAMP_FRACTION = 0.8
# The correlation of two series' signs, which is about 2 / pi times that of their shocks.
MIN_SHOCK_AGREEMENT = 0.03
SHOCK_STANDARD_ERROR_COUNT = 4.0
# An inferred horizon. Sampling error can make the labels' dependence look half as long as it is.
NEGLIGIBLE_AUTOCORRELATION = 0.05
OVERLAP_AUTOCORRELATION = -0.25
MAX_TAIL_PER_DEPENDENCE = 4
MAX_DEPENDENCE_FRACTION = 0.05
MAX_HORIZON_FRACTION = 0.5

# Baselines

# A model must beat the constant by about one standard error. A forecast must by about two: it has
# few independent blocks, is the best of many, and a false signal does lasting harm.
MARGIN_CONFIDENCE = 0.8
FORECAST_CONFIDENCE = 0.95
# On random walks, about 1% of the fits to future changes reach a confidence of 0.99. Those with
# fewer independent labels than this then double the error, so they need the higher one.
FUTURE_CHANGE_CONFIDENCE = 0.99
SHORT_FUTURE_CHANGE_CONFIDENCE = 0.9999
MIN_INDEPENDENT_CHANGE_COUNT = 200
# In ranks. A change's sign has about 0.87, and the volatility that comes with a fall up to 0.6.
FUTURE_CHANGE_CORRELATION = 0.75
# The horizon is only a bound on the change's lag, or an estimate of it.
FUTURE_CHANGE_LAG_FACTORS = 2 ** (np.arange(-4, 3) / 2)
# A channel with a larger lag-1 autocorrelation is a level, and not the increments of one.
MAX_INCREMENT_AUTOCORRELATION = 0.3
# Enough for a standard error. Each block of time is also at least two horizons long.
MAX_MARGIN_BLOCK_COUNT = 20
HORIZONS_PER_MARGIN_BLOCK = 2
# Of the constant's error, for the model to start from a copy of a channel. Independent samples stay
# in range, where the features can form the copy themselves, so it must explain nearly everything.
SERIES_COPY_ERROR_RATIO = 0.9
COPY_ERROR_RATIO = 0.02
# A target saturates if, beyond these quantiles of the channel, clipping leaves this much error.
COPY_TRIAL_QUANTILES = (0.1, 0.9)
SATURATION_ERROR_RATIO = 0.6
BASELINE_ROW_COUNT = 10_000
# Targets are fitted apart where their noise differs by this ratio. Each group costs another fit.
MIN_NOISE_GROUP_RATIO = 10.0
MAX_NOISE_GROUP_COUNT = 3
# Where no validation can be formed, as with one sample of each class.
UNVALIDATED_PENALTIES = np.array([1e-3])
UNVALIDATED_DEPTH = 4

# Training range and extrapolation

# The fraction of the training rows within the range. The rest may be outliers.
RANGE_COVERAGE = 0.99
# A trial fits on this fraction, and leaves enough rows outside to compare the modes on.
TRIAL_RANGE_COVERAGE = 0.6
# A path a little longer than any in training is still inside.
ELAPSED_TIME_MARGIN = 1.05
# With fewer paths, their sizes and errors at each time say little.
MIN_PATHS_FOR_TIME_PROFILE = 20
# A 99% point needs no more samples or rows than these.
RANGE_SAMPLE_COUNT = 30_000
CAUSAL_RANGE_SAMPLE_COUNT = 8_000
RANGE_ROW_COUNT = 300_000
# A polynomial can do far more harm than either mode, so it must have this fraction of their error.
EXACT_TRIAL_MARGIN = 0.95
# The secant wins most mild trials, yet far outside it magnifies errors twice as much as the chord.
# So it is a candidate only where starts vary, as spots do around a strike. Few rows then show the
# final slope, so a tie wins.
SECANT_ERROR_RATIO = 1.1
# The fewest rows on each side of an exact trial. With fewer, the chord is the safest guess.
EXACT_TRIAL_MIN_ROWS = 3
# An exact trial needs only enough rows to determine the coefficients.
EXACT_TRIAL_ROW_COUNT = 30_000
EXACT_TRIAL_ROWS_PER_TERM = 200
# A mode may have this multiple of a cheaper stand-in's error, since far outside a plain model does
# worse than the mild trial shows.
APPROXIMATE_TRIAL_MARGIN = 1.5
# A mode must also predict the outer rows well: within this multiple of the error of the model that
# has seen them, plus this fraction of their variance.
MAX_OUTER_ERROR_RATIO = 2
TOLERATED_OUTER_VARIANCE = 0.2
# The stand-in needs this many inner paths; these limits keep it a small part of the fit's time.
APPROXIMATE_TRIAL_MIN_PATHS = 10
APPROXIMATE_TRIAL_POINT_COUNT = 100_000
NETWORK_TRIAL_SAMPLE_COUNT = 2_000
RECORDING_TRIAL_SAMPLE_COUNT = 150
NETWORK_TRIAL_FOLD_COUNT = 3
KERNEL_TRIAL_SAMPLE_COUNT = 100  # Each costs a row of the Gram matrix, three times.
# The range is widened by the first of these at which extrapolation adds at most this fraction to
# the squared error on the training paths, of which it takes this many.
RANGE_WIDENINGS = (1.0, 1.2, 1.5, 2.0)
MAX_IN_RANGE_COST = 0.03
WIDENING_SAMPLE_COUNT = 4_000
WIDENING_ERROR_ROW_COUNT = 30_000
WIDENING_ERROR_SAMPLE_COUNT = 500
MIN_WIDENING_ROW_COUNT = 10
# On a series, a trial clips each feature to these quantiles, and is judged on this fraction of the
# rows. It may cost the trial's margin, plus this fraction of their variance.
CLIPPING_TRIAL_QUANTILES = (0.1, 0.9)
CLIPPING_OUTER_FRACTION = 0.1
TOLERATED_CLIPPING_VARIANCE = 0.02
# A model that leaves more of the variance unexplained has not shown its form, and is clipped.
MAX_UNCLIPPED_ERROR = 0.15
CLIPPING_ROW_COUNT = 50_000

# Sup loss

# A linear refit is cheap, and each round of a network is a run of Adam.
LINEAR_SUP_ROUND_COUNT = 20
NETWORK_SUP_ROUND_COUNT = 6
# Of the mean emphasis. A row with no weight left could get any error in the next round.
SUP_MIN_EMPHASIS = 0.02

# Probabilities

# The prior on the logits' offsets, in samples: with few of them, the offsets stay near the priors.
OFFSET_PRIOR_WEIGHT = 1.0
# One scale and an offset for each class need no more held-out data than this.
LINEAR_CALIBRATION_ROW_COUNT = 50_000
KERNEL_CALIBRATION_SAMPLE_COUNT = 1_500

# Conformal bands

# With fewer held-out units, all of them calibrate. With more, one in three learns the band's shape.
MIN_UNITS_FOR_BAND_SHAPE = 300
BAND_SHAPE_DIVISOR = 3
# Each knot's height is a root mean square, which needs about this many errors.
MAX_BAND_KNOT_COUNT = 8
ERRORS_PER_BAND_KNOT = 50
# Of the greatest height, so that a band has width even where the errors were zero.
MIN_BAND_HEIGHT = 0.1
# The band is tilted until the largest tenth of the inputs, or at least 25, are covered as often as
# all are. They are compared at this quantile at most, which is far less noisy on so few.
BAND_TAIL_EXPONENTS = np.linspace(0, 2, 21)
BAND_TAIL_DIVISOR = 10
MIN_BAND_TAIL_COUNT = 25
MAX_BAND_TAIL_QUANTILE = 0.85
# A band follows a curve's errors through this many knots, plus this fraction of their mean.
BAND_PROFILE_KNOT_COUNT = 17
BAND_PROFILE_FLOOR = 0.05
POINTWISE_SCORE_COUNT = 1_000
# Enough for a median.
BAND_NORM_SAMPLE_COUNT = 2_000
# With fewer held-out units their mean error is too noisy, and training errors scale the targets.
MIN_UNITS_FOR_TARGET_SCALES = 9
# Of the labels' spread, since a model may interpolate its training labels.
MIN_TRAINING_ERROR_SCALE = 1e-3
# The units in which a channel was empty get their own threshold if there are this many, and their
# mean score is this many times that of the others. With fewer, the band ignores the input.
MIN_UNITS_FOR_EMPTY_CHANNEL = 5
HARMFUL_EMPTY_CHANNEL_RATIO = 1.5
# Whether errors exceed a high quantile decorrelates faster than the errors do. With this factor,
# 90% intervals on the overlapping sums of a random walk cover 90% to 92%; without, up to 96%.
TAIL_BLOCK_FACTOR = 2

# Linear signature models

# Three for each decade, from nearly constant fits to nearly exact ones.
LINEAR_PENALTIES = np.logspace(4, -13, 52)
MAX_SEARCH_DEPTH = 8
# Each depth costs a decomposition for each split, of the terms or of the rows, whichever are fewer.
MAX_SEARCH_SYSTEM_SIZE = 1_200
MAX_SEARCH_TERM_COUNT = 30_000
# A deeper model must lower the validation error by 1%.
DEPTH_ERROR_RATIO = 0.99
# Odd and even levels can help in turn, so one failure ends nothing. Costly depths get one fewer.
MAX_DEPTHS_WITHOUT_IMPROVEMENT = 3
COSTLY_TERM_COUNT = 1_000
# Neighboring points of a path add little, so a large causal fit is thinned to this many rows.
THINNED_ROWS_PER_TERM = 2_000
THINNED_ROWS_PER_PATH = 16
# Rows times squared terms. Below this, thinning saves no time that matters.
MIN_WORK_FOR_THINNING = 1e10
# A model keeps the moments of up to this many terms for partial_fit: 10 MB with five folds.
MAX_INCREMENTAL_TERM_COUNT = 512

# Gaussian processes

# Learning the kernel is cubic in the samples: it takes all up to the first count, else the second.
KERNEL_FULL_SELECTION_COUNT = 600
KERNEL_SELECTION_SAMPLE_COUNT = 400
# Overlapping windows are thinned to one for each horizon, but a kernel needs this many.
MIN_KERNEL_WINDOW_COUNT = 100
# The exact solver is taken while its Gram matrix costs some seconds: pairs of steps per component.
MAX_AUTO_EXACT_SAMPLE_COUNT = 2_000
MAX_KERNEL_WORK = 3e9
# A kernel is quadratic in the length, and averaging down to this loses little.
KERNEL_PATH_LENGTH = 64
MIN_INDUCING_PATH_LENGTH = 8
# Every sample meets every inducing path, so large sets get fewer.
INDUCING_PATH_COUNT = 512
LARGE_SET_INDUCING_PATH_COUNT = 256
LARGE_KERNEL_SAMPLE_COUNT = 20_000
# Each component costs time for every pair that the selection has not met yet.
MAX_COMPONENT_COUNTS = frozendict(exact=5, inducing=4)
# Of the noise's variance. A component that explains less is dropped.
MIN_COMPONENT_VARIANCE = 0.02
# A kernel stays in float32 if the noise is this fraction of its diagonal, far above its rounding,
# and no path is shorter than this fraction of the typical duration.
MIN_FLOAT32_NOISE = 1e-4
MIN_FLOAT32_DURATION = 0.05
# Times the typical size of a point.
KERNEL_BANDWIDTHS = (0.5, 1.0, 2.0, 4.0)
# The lift, and the weights of time, values and slopes: wide and narrow views of where a path is,
# and of how it moves there.
KERNEL_COMPONENTS = (
    ("ends", 1, 1, 0),
    ("rbf", 2, 1, 0),
    ("rbf", 1 / 2, 1 / 4, 0),
    ("integral", 4, 2, 0),
    ("integral", 0, 0, 2),
    ("integral", 0, 8**0.5, 8**0.5),
    ("integral", 2**0.5, 0.5**0.5, 0.5**0.5),
)
# A log-normal prior and bounds on each kernel's weight keep tiny data sets from extremes.
LOG_WEIGHT_PRIOR_STD = 4.0
LOG_WEIGHT_BOUNDS = (-18.0, 9.0)
# For standardized targets: where learning starts, and a classifier's noise if nothing is learned.
INITIAL_NOISE_VARIANCE = 0.1
# Of a held-out error. The rest is the posterior's own variance, which the fit overstates.
MIN_NOISE_FRACTION = 0.5
# The prior variance that stands for an unknown mean of standardized targets.
UNKNOWN_MEAN_VARIANCE = 10.0
# The likelihood is flat near its optimum, so further iterations change no prediction.
KERNEL_OPTIMIZER_OPTIONS = frozendict(maxiter=60, ftol=1e-5)
# Relative to the features' total variance; fine, since each costs no decomposition.
LIKELIHOOD_PENALTIES = np.logspace(2, -11, 261)
# Enough for the mean of what the inducing paths leave out.
RESIDUAL_SAMPLE_COUNT = 300

# Networks: sizes

# Up to the first count of rows, runs are short. Past the second, one split validates well enough.
SMALL_ROW_COUNT = 600
LARGE_ROW_COUNT = 12_000
# Trained widths for small, medium and large sets; more rows support more neurons.
TRAINED_WIDTHS = (24, 64, 128)
# An untrained layer needs more neurons, and costs only one ridge fit.
RANDOM_LAYER_WIDTH = 256
# Each measure of a risk network is one linear piece, so it needs many.
RISK_MEASURE_COUNT = 256
# Candidates are compared on a subsample of this size, and the best is trained on the larger one.
SCREENING_POINT_COUNT = 400_000
SCREENING_ROW_COUNT = 40_000
MIN_SCREENING_SAMPLE_COUNT = 200
MAX_TRAINING_ROW_COUNT = 1_000_000
# Derivative labels and the sup loss make several passes over each row.
MAX_REFINEMENT_ROW_COUNT = 100_000
# Families choose their knots on a padded batch of this many values, and at least this many samples.
ADAPTATION_VALUE_COUNT = 100_000
MIN_ADAPTATION_SAMPLE_COUNT = 8
# Samples this many times the median size are left out of that batch, which they would mostly pad.
MAX_ADAPTATION_SIZE_RATIO = 16

# Networks: families

# Filters have nine taps, and say nothing of a path that is hardly longer.
MIN_LENGTH_FOR_FILTERS = 12
# As many filters as these budgets allow, of filters times points and of filters times samples.
FILTER_POINT_BUDGET = 4e8
FILTER_SAMPLE_BUDGET = 4e5
FILTER_COUNT_RANGE = (64, 512)
CAUSAL_FILTER_COUNT = 32  # Their integrals are stored at every point.
# The longest time scale of a series' memory, in steps: about a trading year, a month, four years.
MEMORY_SPANS = (256, 32, 1024)
# Beside the integral family, which has the present value, shorter time scales add little.
MIN_PATH_MEMORY_SPAN = 4
# A standardized channel drifts if its means over blocks of time have a larger standard deviation.
MIN_DRIFT_STD = 0.3
# A positive drifting channel that spans this ratio may be a price, and is tried as a logarithm.
MIN_PRICE_RATIO = 1.5
# A step this many times the median is a pause, such as a weekend.
MIN_PAUSE_RATIO = 1.5
# The factor in squared error by which a drifting level must win, since it extrapolates badly. The
# clock must win by its square.
DRIFT_ERROR_MULTIPLIER = 1.2

# The narrow filter bank, for each of two views: its table of features stays near 200 MB.
FILTER_GROUP_SAMPLE_BUDGET = 80_000
FILTER_GROUP_COUNT_RANGE = (4, 32)
# A causal bank has features at every point, so it is narrower still. Its pools forget over these
# numbers of points, and its filters are no longer than their pools.
CAUSAL_POOL_SPANS = (4, 32, 1024)
CAUSAL_GROUP_COUNT = 4
CAUSAL_THRESHOLD_COUNT = 1
MAX_CAUSAL_FILTER_SPAN = 128

# Recordings: features

# Groups of eight filters, for the values and for each other view. The values carry most of the
# accuracy, and so also count more in the joint ridge.
FILTER_GROUP_COUNTS = (56, 24)
MAIN_FILTER_SHARE = 2.0
FILTER_THRESHOLD_COUNT = 4
SHAPELET_GROUP_COUNT = 80
# The counts grow with the square root of the channels, whose mixtures they must cover.
MAX_GROUP_COUNT_FACTOR = 2.0
# A shorter path has fewer dilations to cover, so it gets down to half the groups.
FULL_GROUP_COUNT_LENGTH = 50
# Dyadic levels. Finer ones add features faster than accuracy.
QUANTILE_LEVEL_COUNT = 5
SPECTRUM_LEVEL_COUNT = 6
SIGNATURE_LEVEL_COUNT = 4
MAX_SUMMARY_COUNT = 4_000
# Standardizing each path, or keeping its rate, gives new features only if the paths' means or
# standard deviations, or their durations, vary by more than these fractions.
MIN_PATH_MOMENT_STD = 0.05
MIN_DURATION_STD = 0.05
# In standard deviations. A class does not depend on how extreme a feature is; a number may.
CLASS_FEATURE_LIMIT = 3.0
# The kernel of two typical rows is exp(-1).
RANK_KERNEL_EXPONENT = 1.0
# Each target stores a coefficient for every feature.
MAX_RECORDING_TARGET_COUNT = 32

# Recordings: ridge fits and their average

# Of the features' total variance. The Gram matrices are float32, which rules out weaker ones.
RECORDING_PENALTIES = np.logspace(0, -7, 15)
MOMENT_PENALTIES = np.logspace(4, -7, 23)
# A decomposition is cubic in the rows. Past the first count only two members are fitted, and past
# the second they use selected features, which a ridge on a subsample ranks.
MAX_ROWS_FOR_ALL_MEMBERS = 1_000
MAX_SAMPLE_SPACE_ROW_COUNT = 3_000
FEATURE_SELECTION_ROW_COUNT = 1_700
FEATURE_SELECTION_PENALTIES = np.array([1e-3])
SELECTED_FEATURE_COUNT = 3_000
# On classes, a member's weight is exp(-rate * log loss).
LOG_LOSS_WEIGHT_RATE = 8.0
RECORDING_WEIGHTING = Weighting(False, 10, 0.1)
# A link has more knots where skewed targets bend, and each slope is shrunk toward 1 as if by this
# many rows. It must lower the held-out error by this fraction, and clearly.
LINK_KNOT_QUANTILES = (0, 0.1, 0.3, 0.6, 0.8, 0.9, 1)
LINK_PRIOR_ROW_COUNT = 5
MIN_LINK_GAIN = 0.03
LINK_CONFIDENCE = 0.9
MIN_LINK_ROW_COUNT = 50
# Other families get no further work once their loss is this multiple of the recordings'. With
# little noise or some curvature, whitening and training can still divide it many times.
CONTENDER_RATIO = 1.1
LOW_NOISE_CONTENDER_RATIO = 20.0
MAX_UNTRAINED_LOSS_RATIO = 4.0  # After whitening, for a trial of Adam.
# On classes a ridge is as good as a trained network, unless there are many rows or covariates. So
# another family must win clearly, and by more than the log loss of a few samples.
CLASS_CONTENDER_RATIO = 0.9
MIN_LOG_LOSS_GAIN = 0.05
LARGE_CLASS_CONTENDER_RATIO = 2.0

# Curves

# The mean curve explains this much of each standardized curve: nearly all for spectra. Centered or
# very diverse spectra instead show by how little their first components leave; Brownian paths
# leave 2%.
MIN_SPECTRUM_ALIGNMENT = 0.95
MIN_CURVE_ALIGNMENT = 0.7
CURVE_COMPONENT_COUNT = 10
CURVE_RANK_SAMPLE_COUNT = 100
MAX_CURVE_RESIDUAL_VARIANCE = 0.005
# Spectra gain nothing from filters or trained networks if a linear fit has less than this loss,
# and less than this multiple of the loss with kernels.
MAX_CALIBRATION_LOSS = 0.5
MAX_LINEAR_LOSS_RATIO = 3.0
# The shortest window is this many points or this fraction of the curve, and the others multiples.
MIN_WINDOW_LENGTH = 5
MIN_WINDOW_FRACTION = 0.01
WINDOW_LENGTH_FACTORS = (1, 2.2, 5)
STRIDES_PER_WINDOW = 4
MAX_CURVE_FEATURE_COUNT = 1_200
CURVE_COVARIATE_STD = 0.3  # Beside the curve's 1.
CURVE_PENALTIES = np.logspace(0, -10, 21)
# One outlier among 40 spectra would decide squared errors. A wide average survives a shift best.
CURVE_WEIGHTING = Weighting(True, 7, 0.02)
# A label this many robust standard deviations off loses weight. If one falls under this weight, a
# second fit is tried, which may have at most this multiple of the first's squared error.
LABEL_OUTLIER_STD_COUNT = 4.0
MAX_OUTLIER_WEIGHT = 0.5
MAX_ROBUST_LOSS_RATIO = 1.15
# With more rows than the first count, all preprocessings are tried on the second.
MAX_UNSCREENED_CURVE_COUNT = 200
CURVE_SCREENING_ROW_COUNT = 130
SCREENED_PREPROCESSING_COUNT = 12
CURVE_PROBE_STRIDE = 9  # Curves that may not be spectra first try one preprocessing in so many.
# The kernel of two typical curves is exp(-exponent). Further widths gained nothing.
CURVE_KERNEL_EXPONENT = 0.06
MAX_CURVE_KERNEL_ROW_COUNT = 2_000
# On a precise, nonlinear target, the best derivatives also get a kernel with a length scale for
# each principal component. The initial variances are those of the signal and of the noise.
LEARNED_KERNEL_COUNT = 12
MIN_LEARNED_KERNEL_ROW_COUNT = 100
LENGTH_SCALE_COUNT = 20
LENGTH_SCALE_ROW_COUNT = 300
LENGTH_SCALE_INITIAL_VARIANCES = (7.0, 0.02)
LENGTH_SCALE_PRIOR_STD = 3.0
LENGTH_SCALE_ITERATION_COUNT = 25

# Records

# Fractions of imputed values: enough to be information, and so many that little else is.
MIN_RECORD_GAP_FRACTION = 0.02
SPARSE_RECORD_GAP_FRACTION = 0.5
# Of a whole record's duration or, at each time, in median steps.
RECORD_TIME_SCALES = (0.2,)
CAUSAL_RECORD_STEP_COUNTS = (1.5, 5, 20, 80)
RANK_PENALTIES = np.logspace(2, -5, 15)
ROWS_PER_TREE_LEAF = 200
TREE_DEPTH_RANGE = (2, 6)
TREE_LEARNING_RATES = (0.05, 0.1)  # The second is for large sets.
TREE_LEAF_PENALTY = 5.0
# Each tree sees some of the rows, and each level this multiple of the root of the columns' count.
TREE_ROW_FRACTION = 0.6
MAX_TREE_ROW_COUNT = 10_000
TREE_COLUMN_FACTOR = 2.0
MAX_TREE_COUNT = 1_000
# The standard method beside a model takes no more rows, so that it adds little to a fit.
COMPARATOR_ROW_COUNT = 30_000

# Networks: whitening

# Variances above these fractions of the largest are leveled, in turn. The first levels none.
NO_WHITENING = 1e3
WHITENING_EPSILONS = (1e-2, 1e-4, 1e-6)
# Whitening about as many axes as there are rows would only magnify noise.
MIN_ROWS_PER_WHITENED_AXIS = 3
# Later axes hold almost no variance, and a step of Adam costs time for each.
MAX_COORDINATE_COUNT = 512
MAX_TRAINED_COORDINATE_COUNT = 96
PRINCIPAL_AXIS_ROW_COUNT = 40_000
# Of a family's typical standard deviation. A feature that is nearly always the same would
# otherwise turn its rare values into outliers.
MIN_FEATURE_STD = 0.25

# Networks: closed forms

NETWORK_PENALTIES = np.logspace(2, -12, 29)  # Two for each decade; the ensemble smooths the rest.
# Random neurons get this standard deviation in all, beside the coordinates' 1.
RANDOM_NEURON_STD = 2.0
# A validation loss that training in float32 cannot beat, which ends the search.
EXACT_FIT_LOSS = 1e-9

# Networks: Adam

# Runs are short, so the second moment must forget quickly, and the warm-up be brief.
ADAM_BETAS = (0.9, 0.99)
ADAM_WARMUP_FRACTION = 0.05
ADAM_VALIDATION_COUNT = 20  # Each passes over all held-out rows.
TRIAL_VALIDATION_COUNT = 5
# Whitened input has variance 1, so neurons start near the activation's linear range.
TRAINED_WEIGHT_STD = 0.5
SMALL_PLAN = AdamPlan(800, 256, 0.04)
MEDIUM_PLAN = AdamPlan(2_000, 256, 0.04)
# A trial on a small or medium set takes this fraction of a run, to see whether training pays.
TRIAL_STEP_FRACTION = 0.25
# On a large set, the best families get a trial with each activation, and the best of those a step
# for every 40 rows.
LARGE_TRIAL_FAMILY_COUNT = 2
LARGE_TRIAL_PLAN = AdamPlan(600, 512, 0.03)
LARGE_PLAN = AdamPlan(20_000, 1_024, 0.02)
MIN_LARGE_STEP_COUNT = 4_000
ROWS_PER_LARGE_STEP = 40
# A trial with less than this loss leaves little to gain, so fewer rows and steps follow.
PRECISE_TRIAL_LOSS = 1e-3
PRECISE_PLAN = AdamPlan(2_500, 512, 0.03)
PRECISE_ROW_COUNT = 150_000
# These continue from a fitted network, so they take smaller steps.
REFINEMENT_PLAN = AdamPlan(500, 256, 0.01)
DERIVATIVE_PLAN = AdamPlan(2_000, 256, 0.01)
# Log-densities must travel far.
RISK_PLAN = AdamPlan(1_500, 256, 0.1)
# Less noise and more rows both want less weight decay.
NOISY_WEIGHT_PENALTIES = (1e-3, 1e-4, 1e-5)
LOW_NOISE_WEIGHT_PENALTIES = (1e-4, 1e-5, 1e-6)
LARGE_WEIGHT_PENALTIES = (1e-8,)
# Below this validation loss, training nearly always pays, and most where the features are few.
LOW_NOISE_LOSS = 0.1
# A random layer with this fraction of the linear loss shows curvature. A trial would still be on
# the linear plateau and understate that, so it is skipped.
CURVATURE_LOSS_RATIO = 0.7
SLIGHT_CURVATURE_LOSS_RATIO = 0.95  # Beside a nonlinear rival, even a trial needs this much.
# How far behind the closed forms a short trial may be, and still earn a full run. With curvature or
# low noise, the full run gains far more on it.
TRIAL_LOSS_RATIO = 1.05
PROMISING_TRIAL_LOSS_RATIO = 2.0
# ReLU starts faster than it ends, and its derivatives are rough, so it must win by this factor.
RELU_ERROR_MULTIPLIER = 1.3

# Networks: the ensemble

# Members' weights are multiples of 1 / 20.
ENSEMBLE_ROUND_COUNT = 20
# A far worse candidate would enter only by fitting the validation noise.
MAX_MEMBER_LOSS_RATIO = 2.0
# Left-out predictions depend on each other, and the best of many is chosen. On noise their gain
# over the constant then reaches about this F statistic, and so much of every gain is discounted.
CHANCE_F_STATISTIC = 6.0
CERTAIN_F_STATISTIC = 20.0  # Noise does not reach this, so past it the discount fades faster.
# On a series, weights fall with this power of the loss, down to this fraction of the best's.
FORECAST_WEIGHT_EXPONENT = 10
MIN_FORECAST_WEIGHT = 0.2
MAX_FORECAST_MEMBER_COUNT = 8
# On a large set each member slows many predictions, so it must lower the loss by this fraction.
MIN_LARGE_ENSEMBLE_GAIN = 0.002
# The projection of a family this wide is most of a model file, so it is factorized and rounded.
MIN_WIDE_FEATURE_COUNT = 512
WIDE_FEATURES_PER_ROW = 4

# Networks: streamed data

# The search runs on a subsample of at most this size, which must fit in the client's memory.
STREAMED_SELECTION_SAMPLE_COUNT = 100_000
STREAMED_SELECTION_POINT_COUNT = 2_000_000
STREAMED_VALIDATION_ROW_COUNT = 50_000
# Each round holds 128 MB of float32 features, and passes over them a few times.
STREAMED_VALUES_PER_ROUND = 2**25
STREAMED_PASS_COUNT = 4
# The fewest steps of a round. The rate falls linearly over the parts, to a tenth of this.
STREAMED_PLAN = AdamPlan(200, 1_024, 3e-3)
STREAMED_FINAL_RATE_FRACTION = 0.1

# approximate

# The first batch; each later one doubles the data. A model passes only on the larger count.
APPROXIMATION_FIRST_BATCH = 1_000
APPROXIMATION_CONFIRMATION_COUNT = 15_000
# Paths from a quarter of the sampler's size, up to where |f| / psi is this fraction of tol, as
# found by doubling a few probes.
APPROXIMATION_MIN_SCALE = 0.25
APPROXIMATION_NEGLIGIBLE_FRACTION = 0.1
APPROXIMATION_PROBE_COUNT = 50
APPROXIMATION_MAX_DOUBLINGS = 10
# For every five fresh paths, one is drawn near the worst: 20 around each, rotated by this much
# toward a fresh path, and rescaled by about this much.
APPROXIMATION_FRESH_PER_NEIGHBOR = 5
APPROXIMATION_NEIGHBOR_COUNT = 20
APPROXIMATION_ROTATION = 0.3
APPROXIMATION_SCALE_STD = 0.1
# The model's size in each round, which grows faster than the data do.
APPROXIMATION_SIZES = frozendict(width=(1, 4, 16, 64, 256), depth=(3, 4, 5, 6, 7, 8))
