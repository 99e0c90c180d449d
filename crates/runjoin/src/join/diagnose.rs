//! Whether a run samples the keys that miss, and the diagnosis that it makes of them.

use arrow_schema::DataType;
use runjoin_arrays::runs::value_type;

use super::Prepared;
use super::run::Execution;
use crate::diagnosis::{KeyOrigins, Sampler, Samples, diagnose, may_round_apart};
use crate::execution::job::Job;
use crate::report::Diagnosis;
use crate::spec::Sides;

impl Execution<'_> {
    pub fn samples(&self) -> Samples {
        self.job.sampler.as_ref().map(Sampler::take).unwrap_or_default()
    }

    pub fn diagnosis(&self, samples: Samples) -> Diagnosis {
        let Prepared { sources, options, bound, .. } = self.prepared;
        if !self.prepared.diagnoses() {
            return Diagnosis::default();
        }
        let origins = KeyOrigins::new(sources, bound.key_indices.clone(), options, bound.key_type);
        Diagnosis::new(move || diagnose(&origins, &samples))
    }
}

impl Prepared {
    /// The sampler for `job`, if a diagnosis or a guard's message needs one.
    pub(super) fn sampler(&self, job: &Job) -> Option<Sampler> {
        (self.diagnoses() || self.options.guards.min_match.is_some()).then(|| {
            Sampler::new(
                Sides::from_fn(|side| &self.bound.columns[side].keys),
                self.options.on.len(),
                job.sizes.working,
            )
        })
    }

    /// Whether a diagnosis is wanted and could find something: only text has spellings, and only floats round.
    fn diagnoses(&self) -> bool {
        let may_differ = |key: usize| {
            let schemas = Sides::from_fn(|side| self.sources[side].schema());
            let Sides { left, right } = Sides::from_fn(|side| match self.sources[side].is_text() {
                true => &DataType::Utf8,
                false => value_type(schemas[side].field(self.bound.key_indices[side][key]).data_type()),
            });
            left.is_string() || right.is_string() || may_round_apart(left, right)
        };
        self.options.diagnose
            && self.options.condition.is_none()
            && (0..self.options.on.len()).any(may_differ)
    }
}
