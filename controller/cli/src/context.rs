//! What nearly every command needs: the home, the settings in force, and a way to the daemon.

use tapproof_client::Client;
use tapproof_config::{Home, Settings};
use tapproof_types::error::Error;

use crate::daemon::{self, Fit};

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) home: Home,
    pub(crate) settings: Settings,
}

impl Context {
    pub(crate) fn load() -> Result<Self, Error> {
        let home = Home::locate()?;
        Ok(Self { settings: Settings::load(&home, &[])?, home })
    }

    /// A client of a daemon with this binary and these settings. Its first call starts one if need be.
    pub(crate) fn client(&self) -> Client {
        self.client_of(Fit::Exact)
    }

    /// A client of whichever daemon is running, for what settings do not change: following, ending and reading tasks.
    pub(crate) fn any_client(&self) -> Client {
        self.client_of(Fit::Any)
    }

    fn client_of(&self, fit: Fit) -> Client {
        let context = self.clone();
        Client::new(move || daemon::connect(context.clone(), fit))
    }
}
