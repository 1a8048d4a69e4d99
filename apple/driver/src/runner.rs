//! The UI back end that drives our own XCUITest runner (`apple/runner`) on a simulator, over the adapter protocol.

pub(crate) mod build;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{Driver, Primitive, Progress, Rows, Undelivered};
use tapproof_external::{Adapter, AdapterDriver, Identity, Limits};
use tapproof_screen::{Read, Role, Screen};
use tapproof_types::{
    device::{Capability, DeviceKind, Platform},
    error::Error,
    ids::AppId,
};

use self::build::Built;
use crate::{
    IosSettings,
    alert::Alert,
    inventory::Device,
    tree::toggles,
    ui::Ui,
    xcode::{ACTION, Xcode, file_error},
    xctest::{add_arguments, lock, record_path, sweeper, write_xctestrun},
};

/// Dropping it ends the runner.
pub(crate) struct Runner {
    driver: AdapterDriver,
    /// The system alert of the last read.
    alert: Option<Alert>,
    _sweeper: tokio::process::Child,
}

impl Runner {
    /// Starts what `setup ios` built. The runner picks its own port, and the handshake checks whose it is.
    pub(crate) async fn start(
        settings: &IosSettings,
        device: &Device,
        xcode: Xcode,
        state_dir: &Path,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (udid, built) = (device.udid.clone(), Built::load(state_dir)?);
        // A simulator takes one UI test at a time, so this is WebDriverAgent's lock, without that one's address in it.
        let record = record_path(state_dir, &udid);
        let lock = lock(&record).await?;
        lock.set_len(0).map_err(|error| file_error(&record, error))?;
        let (results, xctestrun) =
            (record.with_extension("results"), built.xctestrun.with_file_name(format!("{udid}.xctestrun")));
        write_xctestrun(&built.xctestrun, &xctestrun, &[])?;
        let sweeper = sweeper(&xcode, device, lock, &results, RUNNER_ID)?;

        let identity = Identity { device_id: udid.to_string(), platform: Platform::Ios, kind: DeviceKind::Virtual };
        let command = move || {
            let mut command = xcode.command(xcode.program("xcodebuild").unwrap_or("xcodebuild".into()));
            add_arguments(&mut command, &xctestrun, &results, &udid);
            // Into a pipe, xcodebuild would hold the ready line back.
            command.env("NSUnbufferedIO", "YES");
            command
        };
        let limits = Limits {
            start_timeout: settings.start_timeout,
            read_timeout: settings.reply_timeout,
            action_timeout: ACTION,
            // Given time to leave, xcodebuild would write a report of all that was typed.
            shutdown_timeout: Duration::ZERO,
            clock_skew: Duration::from_millis(100),
            max_line_bytes: 16 << 20,
        };
        let (name, remedy) = (format!("the runner on {}", device.info.name), REMEDY.to_owned());
        let adapter = Adapter { name, command: Arc::new(command), identity, limits, remedy };
        Ok(Self { driver: AdapterDriver::start(adapter, progress).await?, alert: None, _sweeper: sweeper })
    }
}

#[async_trait]
impl Ui for Runner {
    fn capabilities(&self) -> Vec<Capability> {
        let mut all = self.driver.capabilities();
        all.push(Capability::supported("system_dialog"));
        all
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.driver.begin().await
    }

    async fn observe(&mut self, _rows: Option<&Rows>) -> Result<Screen, Error> {
        self.alert = None;
        let mut screen = self.driver.observe().await?;
        if screen.app.is_none() && screen.read == Read::Empty {
            screen.read_note = Some(NOTHING_LAUNCHED.to_owned());
        }
        let alert = screen.elements.iter().position(|it| it.role == Role::Alert && it.window == SYSTEM_WINDOW);
        self.alert = alert.map(|alert| Alert::note(&mut screen, alert));
        toggles::aim_at_knobs(&mut screen);
        Ok(screen)
    }

    fn alert(&self) -> Option<&Alert> {
        self.alert.as_ref()
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.driver.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let Primitive::AnswerPrompt { answer } = primitive else { return self.driver.perform(primitive).await };
        let point = Alert::answer(self.alert.take(), *answer)?;
        self.driver.perform(&Primitive::Tap { point, times: 1, hold: None, key: None }).await
    }

    fn launched(&mut self, app: &AppId) {
        self.driver.expect_app(app);
    }

    async fn has_ended(&mut self, app: &AppId) -> bool {
        self.driver.has_ended(app)
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.driver.tidy().await
    }
}

/// The app that Xcode wraps around the test bundle of `apple/project.yml`.
const RUNNER_ID: &str = "dev.tapproof.runner.xctrunner";
/// Where the runner puts the system's alerts, above the app and its own dialogs.
const SYSTEM_WINDOW: u16 = 2;
const NOTHING_LAUNCHED: &str = "the runner sees only apps that a `launch_app` step started, and none is in front";
const REMEDY: &str = "run `tapproof setup ios --force` on the Mac, restart the simulator, or raise `ios.start_timeout`";
