//! From a command line to plans. Everything here happens before a daemon is started or a device touched.

use clap::Args;
pub(crate) use tapproof_loader::search::{Loaded, Reading, explained, title_of};
use tapproof_loader::{Options, files::LocalFiles, search::Loader};
use tapproof_types::error::Error;

use crate::{context::Context, device_choice::DeviceChoice};

/// The flags that `run`, `check` and `audit` share.
#[derive(Args, Default)]
pub(crate) struct PlanFlags {
    /// A value for ${NAME}, in place of the plan's own (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// Only plans with this tag (repeatable: any of them)
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    #[command(flatten)]
    device: DeviceChoice,
}

impl PlanFlags {
    pub(crate) fn new(vars: Vec<(String, String)>, device: DeviceChoice) -> Self {
        Self { vars, device, ..Self::default() }
    }

    /// `options` holds whatever else the command lays over its plans.
    pub(crate) fn loader(self, options: Options, context: &Context) -> Result<Loader, Error> {
        let Self { vars, tags, device: DeviceChoice { device, platform, labels } } = self;
        let (vars, limits) = (vars.into_iter().collect(), context.settings.section("limits")?);
        let options = for_flows(Options { vars, limits, platform, device, labels, ..options });
        let files = LocalFiles::new(&limits).max_build_bytes(context.settings.section("link.max_blob_bytes")?);
        Ok(Loader::new(options, tags, files))
    }
}

/// Adds what flows take from the caller's environment: its secrets, and each variable that starts with `MAESTRO_`.
pub(crate) fn for_flows(mut options: Options) -> Options {
    let text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    for (name, value) in std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty()) {
        options.secrets.extend(name.strip_prefix("TAPPROOF_SECRET_").map(str::to_owned));
        if name.starts_with("MAESTRO_") && !name.starts_with("MAESTRO_SHARD_") {
            options.flow_vars.insert(name, value);
        }
    }
    options
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
