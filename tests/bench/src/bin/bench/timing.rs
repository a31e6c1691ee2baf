//! The latency of a read together with whether its text was complete, and comparisons of such latencies.

use std::fmt;

use crate::{compute_mean, compute_median};

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub(crate) elapsed_ms: f64,
    pub(crate) is_complete: bool,
}

impl Timing {
    /// Returns the median of `runs`, which is complete only if every run is.
    pub(crate) fn from_runs(runs: &[Self]) -> Self {
        Self {
            elapsed_ms: compute_median(&runs.iter().map(|run| run.elapsed_ms).collect::<Vec<_>>()),
            is_complete: runs.iter().all(|run| run.is_complete),
        }
    }

    /// Returns the sum of `steps`, which is complete only if every step is.
    pub(crate) fn from_steps(steps: &[Self]) -> Self {
        Self {
            elapsed_ms: steps.iter().map(|step| step.elapsed_ms).sum(),
            is_complete: steps.iter().all(|step| step.is_complete),
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.0}{}", self.elapsed_ms, if self.is_complete { "" } else { " ✗" })
    }
}

/// Returns the geometric mean of the second latency of each pair divided by the first, over the pairs in which both
/// reads are complete. The result is NaN if there is no such pair.
pub(crate) fn compute_speedup(pairs: impl IntoIterator<Item = (Timing, Timing)>) -> f64 {
    let complete_pairs = pairs.into_iter().filter(|(own, baseline)| own.is_complete && baseline.is_complete);
    compute_mean(complete_pairs.map(|(own, baseline)| (baseline.elapsed_ms / own.elapsed_ms).ln())).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speedup_is_the_geometric_mean_over_complete_pairs() {
        let complete = |elapsed_ms| Timing { elapsed_ms, is_complete: true };
        let incomplete = Timing { elapsed_ms: 1.0, is_complete: false };
        let pairs = [
            (complete(10.0), complete(20.0)),
            (complete(10.0), complete(80.0)),
            (complete(10.0), incomplete),
            (incomplete, complete(10.0)),
        ];
        assert!((compute_speedup(pairs) - 4.0).abs() < 1e-9);
        assert!(compute_speedup([(complete(10.0), incomplete)]).is_nan());
    }
}
