//! What WebDriverAgent does to the device as a whole. Its answer proves none of it, so each is read back.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::Undelivered;
use tapproof_plan::Orientation;
use tapproof_types::error::{Code, Error};

use super::{Wda, act::undelivered, element::rect, gesture};
use crate::{
    ui::{SPRINGBOARD, eventually},
    xcode::ACTION,
};

impl Wda {
    pub(super) async fn turn(&mut self, orientation: Orientation) -> Result<(), Undelivered> {
        let name = orientation.as_str().to_uppercase();
        match self.send("/orientation", json!({ "orientation": name })).await {
            // It has turned the device, and looked just once whether the app has followed.
            Err(failure) if failure.is("unknown error") => {}
            turned => return turned.map_err(undelivered),
        }
        let has_turned = eventually(self, FOLLOWING, |wda| {
            let name = name.clone();
            Box::pin(async move { wda.session.get("/orientation").await.is_ok_and(|now| now == name) })
        });
        if has_turned.await {
            return Ok(());
        }
        let stays = Error::new(Code::ActionFailed, format!("the screen did not turn to {orientation}"))
            .hint("the app may not turn, or rotation may be locked");
        // Left like that, the device would turn the next app.
        let back = match self.session.get("/orientation").await {
            Ok(now) => self.send("/orientation", json!({ "orientation": now })).await,
            Err(failure) => Err(failure),
        };
        Err(if back.is_ok() { Undelivered::NotSent(stays) } else { Undelivered::Unknown(stays) })
    }

    pub(super) async fn set_dark_mode(&mut self, enabled: bool) -> Result<(), Undelivered> {
        let body = json!({ "name": if enabled { "dark" } else { "light" } });
        self.session.post_outside("/wda/device/appearance", body, ACTION).await.map(drop).map_err(undelivered)
    }

    /// Pulls it down from the top edge. Further right lies Control Centre.
    pub(super) async fn open_notifications(&mut self) -> Result<(), Undelivered> {
        let size = self.session.get("/window/size").await.map_err(|failure| Undelivered::NotSent(failure.into()))?;
        let (from, to) = (rect(&size).at(0.25, 0.0), rect(&size).at(0.25, 0.9));
        self.send("/actions", gesture::swipe(from, to, Duration::from_millis(300))).await.map_err(undelivered)?;
        let is_open = eventually(self, FOLLOWING, |wda| {
            Box::pin(async { wda.tree_owner().await.is_ok_and(|owner| owner.as_str() == SPRINGBOARD) })
        });
        let closed = Error::new(Code::ActionFailed, "the notification centre did not open")
            .hint("an app that fills the screen may keep the first swipe from the top edge for itself");
        is_open.await.then_some(()).ok_or(Undelivered::Unknown(closed))
    }
}

const FOLLOWING: Duration = Duration::from_secs(2);
