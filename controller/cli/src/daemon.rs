//! The one process per home that owns the store, the links and the warm drivers: how it is found, started,
//! replaced and ended. What it does for its callers is the engine's business.

mod caller;
mod claim;
mod detach;
mod greeting;
mod life;
mod listen;
mod metrics;

use std::{fmt::Display, net::SocketAddr, time::Duration};

use serde::Deserialize;
use tapproof_types::error::{Code, Error};

pub(crate) use self::{
    caller::{Fit, Stopped, connect, stop},
    life::{Foreground, run_in_foreground, run_on_demand},
    listen::listen_for_invite,
};
use crate::context::Context;

/// The `[daemon]` section of the settings.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct DaemonSettings {
    #[serde(with = "humantime_serde")]
    idle_timeout: Duration,
    #[serde(with = "humantime_serde")]
    start_timeout: Duration,
    invite_address: SocketAddr,
}

impl DaemonSettings {
    fn of(context: &Context) -> Result<Self, Error> {
        Ok(context.settings.section("daemon")?)
    }
}

/// Makes a closure for `map_err` whose error reads "cannot {doing}: {cause}".
fn cannot<E: Display>(doing: impl Display) -> impl FnOnce(E) -> Error {
    move |cause| Error::new(Code::Internal, format!("cannot {doing}: {cause}"))
}
