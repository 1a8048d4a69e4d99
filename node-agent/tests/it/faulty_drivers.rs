//! A driver that breaks its contract does not keep its device from the next task.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tapproof_driver::{Driver, Primitive, Progress, Provider, Undelivered, route::Listener};
use tapproof_mock::MockProvider;
use tapproof_protocol::task::StepStatus;
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceInfo, Diagnosis, LogEntry},
    error::Error,
    ids::DeviceId,
};

use crate::lab::{Lab, assert_ends, assert_verified, plan};

#[tokio::test(start_paused = true)]
async fn a_driver_that_never_leaves_the_proxy_is_given_up_on() {
    let mut lab = lab_with(Flaw::StaysOnProxy).await;
    let result = lab.run(&plan("tap: Settings", "text_present: Dark mode")).await;
    assert_verified(&result);
    assert!(result.limitations.iter().any(|limitation| limitation.contains("may still use the proxy")));
}

#[tokio::test(start_paused = true)]
async fn a_panic_ends_the_task_and_the_next_one_gets_a_new_driver() {
    let (mut lab, plan) = (lab_with(Flaw::PanicsInAction).await, plan("tap: Settings", "text_present: Dark mode"));
    let result = lab.run(&plan).await;
    assert_ends(&result, "inconclusive", "the node failed");
    assert_eq!(result.steps[0].status, StepStatus::Unknown);
    assert_verified(&lab.run(&plan).await);
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    StaysOnProxy,
    PanicsInAction,
}

async fn lab_with(flaw: Flaw) -> Lab {
    Lab::behind("", |mock| FirstIsFlawed { mock, flaw, has_opened: AtomicBool::new(false) }).await
}

/// Every driver after the first is sound.
struct FirstIsFlawed {
    mock: MockProvider,
    flaw: Flaw,
    has_opened: AtomicBool,
}

struct Flawed {
    sound: Box<dyn Driver>,
    flaw: Flaw,
    has_acted: bool,
}

#[async_trait]
impl Provider for FirstIsFlawed {
    async fn devices(&self) -> Vec<DeviceInfo> {
        self.mock.devices().await
    }

    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let sound = self.mock.open(device, progress).await?;
        if self.has_opened.swap(true, Ordering::Relaxed) {
            return Ok(sound);
        }
        Ok(Box::new(Flawed { sound, flaw: self.flaw, has_acted: false }))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        Vec::new()
    }
}

#[async_trait]
impl Driver for Flawed {
    fn capabilities(&self) -> Vec<Capability> {
        self.sound.capabilities()
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.sound.observe().await
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.sound.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        assert!(self.flaw != Flaw::PanicsInAction, "the test's driver panics");
        self.has_acted = true;
        self.sound.perform(primitive).await
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.sound.logs(limit).await
    }

    async fn use_proxy(&mut self, _listener: Option<&Listener>) -> Result<(), Error> {
        if self.has_acted && self.flaw == Flaw::StaysOnProxy {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.sound.tidy().await
    }
}
