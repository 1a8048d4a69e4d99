//! Keeping a device for one person, also while their move waits for approval.

use std::time::Duration;

use tapproof_client::{
    Client,
    api::{Device, Session},
};
use tapproof_types::error::Error;
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

pub(super) struct Hold {
    pub(super) device: Device,
    pub(super) session: Session,
    /// The person has let go, or the hold was lost. No move is made after that.
    pub(super) ended: CancellationToken,
    /// Gives why it was lost, if it was.
    keeper: JoinHandle<Option<Error>>,
}

impl Hold {
    pub(super) async fn take(client: &Client, name: &str, ended: CancellationToken) -> Result<Self, Error> {
        let session = Session { name: format!("console {:.8}", uuid::Uuid::new_v4().to_string()), hold_ms: HOLD_MS };
        let device = client.hold(name, session.clone()).await?;
        let keeper = tokio::spawn(keep(client.clone(), device.full_name(), session.clone(), ended.clone()));
        Ok(Self { device, session, ended, keeper })
    }

    /// Call it once no move is under way, since the end of one would keep the device again.
    pub(super) async fn give_back(self, client: &Client) -> Option<Error> {
        self.ended.cancel();
        let lost = self.keeper.await.ok().flatten();
        // If the daemon does not hear of it, the hold runs out.
        let _ = client.release(Some(&self.session.name), None).await;
        lost
    }
}

async fn keep(client: Client, device: String, session: Session, ended: CancellationToken) -> Option<Error> {
    loop {
        ended.run_until_cancelled(sleep(RENEW)).await?;
        if let Err(error) = client.hold(&device, session.clone()).await {
            ended.cancel();
            return Some(error);
        }
    }
}

/// How long a console that has died keeps a device.
const HOLD_MS: u64 = 30_000;
const RENEW: Duration = Duration::from_secs(10);
