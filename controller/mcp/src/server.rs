//! What every client of one `tapproof mcp` process shares: the way to the daemon, the operator's settings, and a
//! short memory.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use serde::Deserialize;
use tapproof_client::{Client, api::Session};
use tapproof_config::{Home, Settings};
use tapproof_loader::Limits;
use tapproof_plan::policy::Risk;
use tapproof_types::error::Error;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{approval::Asked, listing::Listing, recent::Recent};

pub struct Server {
    pub(crate) home: Home,
    /// All of the settings, for tools that have a section of their own.
    pub(crate) config: Settings,
    pub(crate) client: Client,
    pub(crate) settings: McpSettings,
    pub(crate) limits: Limits,
    pub(crate) calls: Semaphore,
    /// The screen that each session was last shown of each device.
    pub(crate) listings: Recent<(String, String), Arc<Listing>>,
    /// Questions about approval that a client will answer by calling again, by the state that it was given.
    pub(crate) questions: Recent<String, Asked>,
    /// Work that outlasts the call that began it, and the sign for it to stop.
    pub(crate) background: TaskTracker,
    pub(crate) leaving: CancellationToken,
    holders: Recent<String, ()>,
    /// Held while a planner's task is submitted.
    pub(crate) starting: tokio::sync::Mutex<()>,
}

/// The `[mcp]` section of the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpSettings {
    #[serde(with = "humantime_serde")]
    pub(crate) hold: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) wait: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) max_wait: Duration,
    pub secrets: BTreeSet<String>,
    pub folders: Vec<PathBuf>,
    /// The `platform` and `device_id` of a call that names no device. Only flags set it.
    #[serde(skip)]
    pub usual_device: serde_json::Map<String, serde_json::Value>,
    /// Whether the tools for response tests and the planner are offered. Only a flag sets it.
    #[serde(skip)]
    pub all_tools: bool,
    /// `link.max_blob_bytes`.
    #[serde(skip)]
    pub max_build_bytes: u64,
    pub(crate) elicit_risks: BTreeSet<Risk>,
    pub(crate) observe_bytes: usize,
    pub(crate) verdict_screen_bytes: usize,
    pub(crate) image_side: u32,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_request_values: usize,
    pub(crate) max_evidence_bytes: u64,
    pub(crate) max_calls: u16,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) allowed_origins: Vec<String>,
}

impl Server {
    /// `client` is first used by the first call that needs the daemon, which listing the tools does not.
    pub fn new(client: Client, home: Home, config: Settings, settings: McpSettings) -> Result<Arc<Self>, Error> {
        let limits = config.section("limits")?;
        let calls = Semaphore::new(settings.max_calls.into());
        let (listings, questions, background, leaving, holders, starting) = Default::default();
        Ok(Arc::new(Self {
            home,
            config,
            client,
            settings,
            limits,
            calls,
            listings,
            questions,
            background,
            leaving,
            holders,
            starting,
        }))
    }

    /// Stops the planner's tasks that are still going, since nobody will steer them.
    pub async fn wind_up(&self) {
        self.leaving.cancel();
        self.background.close();
        let _ = timeout(RELEASE_TIMEOUT, self.background.wait()).await;
    }

    /// Gives back the devices that its assistants hold. Their tasks go on.
    pub async fn release_holds(&self) {
        let release = async {
            for session in self.holders.keys() {
                // A hold that is not released runs out by itself.
                let _ = self.client.release(Some(&session), None).await;
            }
        };
        let _ = timeout(RELEASE_TIMEOUT, release).await;
    }

    /// What a session sends to take a device, or to renew its hold.
    pub(crate) fn hold_for(&self, session: &str) -> Session {
        self.holders.put(session.to_owned(), ());
        Session { name: session.to_owned(), hold_ms: self.settings.hold.as_millis().try_into().unwrap_or(u64::MAX) }
    }
}

const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);
