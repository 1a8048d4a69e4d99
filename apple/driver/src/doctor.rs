//! What `doctor` says about iOS, and what `doctor --repair` does about it.

use tapproof_driver::Undelivered;
use tapproof_os::child;
use tapproof_types::{
    device::{DeviceStatus, Diagnosis},
    error::Error,
};

use crate::{
    IosProvider,
    driver::Tools,
    inventory::{Device, Kind},
    runner,
    settings::Backend,
    simulator::list::list,
    wda::{
        Wda,
        build::{Built, Sdk, VERSION},
        runner::{Health, health},
    },
    xcode::{self, FIRST_LAUNCH, QUICK, Xcode},
};

pub(crate) async fn examine(provider: &IosProvider) -> Vec<Diagnosis> {
    let settings = &provider.inventory.settings;
    if !settings.enabled {
        return Vec::new();
    }
    let (devices, attached) = (provider.inventory.refresh().await, settings.attached());
    let mut checks = Vec::new();
    match provider.inventory.xcode().await {
        Ok(xcode) => {
            let has_phone = |device: &Device| device.kind != Kind::Simulator && !attached.contains_key(&device.info.id);
            let sdks = [Sdk::Simulator].into_iter().chain(devices.iter().any(has_phone).then_some(Sdk::Phone));
            checks.extend(toolchain(provider, &xcode, sdks).await);
        }
        Err(error) if attached.is_empty() => checks.push(Diagnosis::failed("xcode", error)),
        Err(_) => {}
    }
    for device in &devices {
        let name = format!("ios {}", device.info.id);
        if let Some(note) = device.info.note.as_ref().filter(|_| device.kind != Kind::Simulator) {
            checks.push(Diagnosis::problem(&name, format!("{} cannot be driven", device.info.name), note));
        } else if let Some(url) = attached.get(&device.info.id) {
            let answer = Wda::check(settings, device, url).await;
            checks
                .push(answer.map_or_else(|error| Diagnosis::failed(&name, error), |()| Diagnosis::ok(&name, ANSWERS)));
        } else {
            match health(settings, device, &provider.state_dir).await {
                Health::NotRunning => {}
                Health::Answers => checks.push(Diagnosis::ok(&name, ANSWERS)),
                Health::Stuck => checks.push(Diagnosis::problem(
                    &name,
                    "its WebDriverAgent does not answer",
                    "run `tapproof-agent doctor --repair`",
                )),
            }
        }
    }
    checks
}

/// Ends each runner that has stopped answering, and says what was done. Its agent starts another at its next screen
/// read.
pub async fn repair(provider: &IosProvider) -> Vec<Diagnosis> {
    let mut done = Vec::new();
    for device in provider.inventory.refresh().await.iter().filter(|it| it.info.status == DeviceStatus::Ready) {
        if health(&provider.inventory.settings, device, &provider.state_dir).await != Health::Stuck {
            continue;
        }
        let name = format!("ios {}", device.info.id);
        done.push(match end_runner(provider, device).await {
            Ok(()) => Diagnosis::ok(&name, "its stuck WebDriverAgent was ended, and starts again on the next use"),
            Err(error) => Diagnosis::failed(&name, error.hint("restart the device")),
        });
    }
    done
}

async fn end_runner(provider: &IosProvider, device: &Device) -> Result<(), Error> {
    let runner = Built::load(&provider.state_dir, Sdk::of(device))?.runner_id();
    match provider.tools(device).await? {
        Tools::Simulator(simulator, _) => simulator.terminate(&runner).await.map_err(Undelivered::into_error),
        Tools::Phone(phone) => phone.terminate(&runner).await.map_err(Undelivered::into_error),
        Tools::None => Err(tapproof_driver::unsupported("before iOS 17, Xcode's tools cannot end a phone's process")),
    }
}

async fn toolchain(provider: &IosProvider, xcode: &Xcode, sdks: impl Iterator<Item = Sdk>) -> Vec<Diagnosis> {
    let version = match xcode.version().await {
        Ok(version) => version,
        Err(error) => return vec![Diagnosis::failed("xcode", error)],
    };
    let place = xcode.developer_dir.as_ref().map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
    let mut checks = vec![Diagnosis::ok("xcode", format!("{version}{place}"))];
    checks.push(match list(xcode).await {
        Ok(listed) => match listed.iter().filter(|it| it.info.status != DeviceStatus::Unavailable).count() {
            0 => Diagnosis::problem("simctl", "no iOS simulator", "run `xcodebuild -downloadPlatform iOS`"),
            count => Diagnosis::ok("simctl", format!("iOS simulators: {count}")),
        },
        Err(error) => Diagnosis::failed("simctl", error.hint(FIRST_LAUNCH)),
    });
    for sdk in sdks {
        if sdk == Sdk::Simulator && provider.inventory.settings.backend == Backend::Runner {
            checks.push(runner::build::examine(&provider.state_dir, &version));
            continue;
        }
        let name = format!("webdriveragent for {}", sdk.name());
        checks.push(match Built::load(&provider.state_dir, sdk) {
            Ok(built) if built.xcode == version => Diagnosis::ok(&name, format!("{VERSION} is built")),
            Ok(built) => Diagnosis::problem(&name, format!("it was built by {}", built.xcode), sdk.remedy()),
            Err(error) => Diagnosis::failed(&name, error),
        });
    }
    checks.extend(developer_tools_security(xcode).await);
    checks
}

/// While it is off, macOS may hold a test runner until someone at the Mac types a password.
async fn developer_tools_security(xcode: &Xcode) -> Option<Diagnosis> {
    let mut command = child::command(xcode.program("DevToolsSecurity")?);
    command.arg("-status");
    let is_off = xcode::text(&child::run(command, QUICK).await.ok()?).contains("disabled");
    is_off.then(|| Diagnosis::problem("developer tools", "they need a password", "run `sudo DevToolsSecurity -enable`"))
}

const ANSWERS: &str = "its WebDriverAgent answers";
