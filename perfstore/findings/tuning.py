"""The detector's tuned numbers. `make bench ONLY=findings` scores them.

A ratio says how many times slower than usual. Odds are natural logarithms. A sigma is a standard
deviation, and a step is one with records.
"""

from perfstore.findings.history import DAY, HOUR, MINUTE

# What is judged (timings.py, detector.py).

#: A timing needs this many steps to be judged, and so many before a fault to show what is usual.
MIN_STEPS, MIN_EARLIER_STEPS = 12, 8
#: The timings and the values of a parameter that have the most records are judged, up to so many.
MAX_TIMINGS, MAX_VALUES = 300, 50
#: With fewer records in a step, its p95 says more about their number than about the tail.
MIN_TAIL_RECORDS = 20
#: A p95 scatters in rarer and larger ways than a median, so it must be this many times clearer.
MIN_TAIL_SCORE = 1.5
#: A parameter's value holds a fault if the other values moved by less than this share of it.
HOLDING_SHARE = 0.4

# What is usual (busyness.py, seasonality.py).

#: A step's logarithm is never taken to be more exact than this, however regular its timing is.
MIN_NOISE = 0.02
#: How a timing follows the work is learnt from at least this many steps.
MIN_WORK_STEPS = 48
#: The latest days teach nothing of that, since they may hold the fault.
UNTAUGHT_DAYS = 4
#: A burst of work can show in the load before the job counts, so load must stray for this long to
#: be a fault. Half of it is enough if it still strays.
MIN_STRAY_SECONDS = 3 * HOUR
#: Jobs that raise the load excuse a timing that rises as much, up to this ratio. Jobs also pile up
#: behind a fault, so more is not excused unless the host's past has shown it.
MAX_CROWDING_RATIO = 2.5
#: A host has used up its CPUs when less than this share of their time is spare.
SPARE_CPU_SHARE = 0.03
#: With fewer days than these, a fault could pass for daily or for weekly seasonality.
MIN_SEASONAL_DAYS, MIN_WEEKEND_DAYS = 3, 1.5
#: A weekend that differs from the working days by less than this can hide no slowdown.
SLIGHT_LULL_RATIO = 1.2
#: A first weekend is taken on trust if the working days are within these ratios of it. It can seem
#: the slower, where the regression on load expects too much of its lack of work.
LULL_RATIOS = (1 / 1.5, 3.0)

# Slowdowns (slower.py, vetoes.py).

#: The lengths of the stretches that are tried. Each is about 1.6 times the last.
LENGTHS_IN_STEPS = (3, 4, 6, 9, 14, 24, 36, 60, 96, 160, 288, 576)
#: The shortest and the longest must stand out by so much. There are more short ones to try.
MIN_SIGMAS = (6.0, 4.4)
#: How slow a stretch must be, by the seconds that it lasts: a brief one costs jobs little.
MIN_RATIOS = {15 * MINUTE: 3.0, HOUR: 1.7, 2 * HOUR: 1.35, 6 * HOUR: 1.3}
#: The same by the seconds of history before it, without which seasonality is unknown.
MIN_RATIOS_WHEN_NEW = {6 * HOUR: 2.0, DAY: 1.5, 4 * DAY: 1.3}
#: A shorter slowdown is nothing, unless the host is very new.
MIN_SPELL_SECONDS = 10 * MINUTE
#: A stretch's residual must be this many times that of the worst stretch of an ordinary day.
PEAK_MARGIN = 1.9
#: A stretch so slow for so long need not beat earlier ones, which were slowdowns too.
NEVER_ORDINARY_RATIO, NEVER_ORDINARY_SECONDS = 5.0, 3 * HOUR
#: The chance that slow records which come together by accident give a finding, on a host in a day.
FALSE_ALARM_SHARE = 0.003
#: A timing that rose by less than this has merely kept its level.
NO_RISE_RATIO = 1.12
#: When another timing's slowdown gives the time, this much is enough to be a part of it.
JOINING_RATIO, JOINING_SIGMAS = 1.25, 3.5
#: A slowdown that has lasted a day becomes a new one if it gets this many times worse.
WORSENING_RATIO = 2.0
#: A slowdown has ended once the steps since give these odds against it.
RECOVERY_ODDS = 8

# Drifts (drift.py).

#: A trend needs this many whole days, of which so many rise. A speed-up must have held so many.
DRIFT_DAYS, RISING_DAYS, FASTER_DAYS = 7, 5, 4
#: A drift or a speed-up must be this large, and this many standard errors.
DRIFT_RATIO, DRIFT_SIGMAS = 1.3, 7.0
#: A drift must leave at most this share of the squared error that the best single step leaves.
DRIFT_ERROR_SHARE = 0.6

# Failures (failing.py).

#: Calls of one step fail together, so a step counts as at most this many.
MAX_CALLS_IN_STEP = 6
#: A stretch needs these odds against the usual share, this much more, and so many failed steps.
FAILING_ODDS, FAILING_SHARE, FAILED_STEPS = 15.0, 0.1, 3

# Stops and silence (absence.py).

#: A host's files arrive one by one and a quarter of an hour late, so a shorter pause is nothing.
MIN_PAUSE_SECONDS = HOUR
#: A timing that ran for less than this may have been a trial.
TRIAL_SECONDS = 6 * HOUR
#: A stop has missed this many of its usual steps, and this many times what earlier pauses did.
MISSED_STEPS, MISSED_MARGIN = 10, 2.5

# Onsets and leads (onsets.py, leads.py).

#: Odds against the likeliest onset. A step above the first is as good a choice. One above the
#: second is possible, and so is taken if other timings began there.
LIKELY_ODDS, POSSIBLE_ODDS = -3, -10
#: A lead that jumps by this much dates a finding better than its timing does.
SHARP_SIGMAS = 8
#: A lead must move by this share of its level.
LEAD_SHARE = 0.08
#: A resource with under a tenth left ranks with a jump of this size.
RUNNING_OUT_SIGMAS = 20
