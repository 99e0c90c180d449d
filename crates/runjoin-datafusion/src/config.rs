//! The session's `runjoin.*` settings.

use std::any::Any;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, config_datafusion_err, config_err};
use runjoin::Strategy;

/// Settings that are read when a query is planned: `SET runjoin.strategy = 'merge'`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunjoinConfig {
    /// Whether runjoin takes the joins at all.
    pub enabled: bool,
    /// How rows are matched.
    pub strategy: Strategy,
    /// Whether inputs are shuffled by key and each partition is joined by itself, as a cluster needs.
    /// Otherwise all partitions share one join, which is faster within one process.
    pub partitioned: bool,
}

impl Default for RunjoinConfig {
    fn default() -> Self {
        Self { enabled: true, strategy: Strategy::Auto, partitioned: false }
    }
}

impl RunjoinConfig {
    /// Those of a session, or the defaults if it has none.
    pub fn of(options: &ConfigOptions) -> Self {
        options.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

impl ConfigExtension for RunjoinConfig {
    const PREFIX: &'static str = "runjoin";
}

impl ExtensionOptions for RunjoinConfig {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let flag = || {
            let refusal = |_| config_datafusion_err!("runjoin.{key} must be true or false, not {value:?}");
            value.to_ascii_lowercase().parse().map_err(refusal)
        };
        match key {
            "enabled" => self.enabled = flag()?,
            "partitioned" => self.partitioned = flag()?,
            "strategy" => {
                self.strategy = value.parse().map_err(|error| config_datafusion_err!("runjoin.{error}"))?
            }
            _ => {
                return config_err!(
                    "runjoin has the settings enabled, strategy and partitioned, but no {key:?}"
                );
            }
        }
        Ok(())
    }

    /// With the prefix, since Ballista passes the keys on as they are.
    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |name: &str, value: String, description| ConfigEntry {
            key: format!("{}.{name}", Self::PREFIX),
            value: Some(value),
            description,
        };
        vec![
            entry("enabled", self.enabled.to_string(), "Whether runjoin does the equi-joins"),
            entry("strategy", self.strategy.to_string(), "How runjoin matches rows: auto, hash or merge"),
            entry("partitioned", self.partitioned.to_string(), "Whether each partition is joined by itself"),
        ]
    }
}
