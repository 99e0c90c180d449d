//! What the runs of an operator did, for `EXPLAIN ANALYZE`.

use std::time::Duration;

use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricType};
use parking_lot::Mutex;
use runjoin::{Report, Strategy};

/// Partitions give their own sizes as reasons, so only the first few are shown.
const MOST_REASONS: usize = 6;

#[derive(Debug, Default)]
pub struct Findings {
    pub metrics: ExecutionPlanMetricsSet,
    reports: Mutex<Vec<Report>>,
}

impl Findings {
    pub(super) fn record(&self, report: Report, spill_files: usize, partition: usize) {
        let metric = || MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        // On a cluster only numbers reach the scheduler, so the strategy is one too.
        let strategy = if report.strategy == Strategy::Hash { "hash_joins" } else { "merge_joins" };
        for (name, count) in [
            (strategy, 1),
            ("left_rows", report.left.rows),
            ("right_rows", report.right.rows),
            ("sorted_rows", report.sorted_rows),
        ] {
            metric().counter(name, partition).add(count as usize);
        }
        metric().spill_count(partition).add(spill_files);
        metric().spilled_bytes(partition).add(report.spilled_bytes as usize);
        metric().peak_memory_usage("peak_mem_used", partition).set(report.peak_memory_bytes as usize);
        metric().subset_time("join_time", partition).add_duration(Duration::from_secs_f64(report.seconds));
        self.reports.lock().push(report);
    }

    pub fn reports(&self) -> Vec<Report> {
        self.reports.lock().clone()
    }

    /// The strategies taken and their reasons, once there has been a run.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let reports = self.reports.lock();
        if reports.is_empty() {
            return Vec::new();
        }
        let taken = Strategy::ALL
            .iter()
            .filter(|&&strategy| reports.iter().any(|report| report.strategy == strategy));
        let mut reasons: Vec<&str> = Vec::new();
        for reason in reports.iter().flat_map(|report| &report.decisions) {
            if reasons.len() < MOST_REASONS && !reasons.contains(&reason.as_str()) {
                reasons.push(reason);
            }
        }
        let taken: Vec<_> = taken.map(|strategy| strategy.word()).collect();
        vec![("strategy", taken.join("+")), ("reason", format!("[{}]", reasons.join(" | ")))]
    }
}
