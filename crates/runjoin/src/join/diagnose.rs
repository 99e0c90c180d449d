//! Whether a run samples the keys that miss, and the diagnosis that it makes of them.

use super::Prepared;
use super::run::Run;
use crate::diagnosis::{KeyOrigins, Sampler, Samples, diagnose};
use crate::job::Job;
use crate::report::Diagnosis;
use crate::runs::value_type;
use crate::spec::{Side, Sides};

impl Run<'_> {
    pub fn samples(&self) -> Samples {
        self.job.sampler.as_ref().map(Sampler::take).unwrap_or_default()
    }

    pub fn diagnosis(&self, samples: Samples) -> Diagnosis {
        let Prepared { sources, options, bound, .. } = self.prepared;
        if !self.prepared.diagnoses() {
            return Diagnosis::default();
        }
        let origins = KeyOrigins::new(sources, bound.key_indices.clone(), options);
        Diagnosis::new(move || diagnose(&origins, &samples))
    }
}

impl Prepared {
    /// The sampler for `job`, if a diagnosis or a guard's message needs one.
    pub(super) fn sampler(&self, job: &Job) -> Option<Sampler> {
        (self.diagnoses() || self.options.guards.min_match.is_some())
            .then(|| Sampler::new(Sides::from_fn(|side| &self.bound.columns[side].keys), job.sizes.working))
    }

    /// Whether a diagnosis is wanted and could find something: only text has spellings.
    fn diagnoses(&self) -> bool {
        let has_text = |&side: &Side| {
            let columns = &self.bound.columns[side];
            columns.schema.fields()[..columns.key_columns]
                .iter()
                .any(|key| value_type(key.data_type()).is_string())
        };
        self.options.diagnose
            && self.options.asof.is_none()
            && self.options.condition.is_none()
            && Side::ALL.iter().any(has_text)
    }
}
