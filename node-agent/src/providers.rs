//! Which drivers a node has. This is the only module that names them.

use std::{path::Path, sync::Arc};
use tapproof_proxy::ProxySettings;

use tapproof_android::AndroidProvider;
use tapproof_apple::IosProvider;
use tapproof_config::{Home, Settings};
use tapproof_desktop::DesktopProvider;
use tapproof_driver::Provider;
use tapproof_harmony::HarmonyProvider;
use tapproof_mock::MockProvider;
use tapproof_types::{
    device::{Diagnosis, Platform},
    error::Error,
};
use tapproof_web::{WebProvider, WebSettings};

use crate::NodeSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lending {
    /// The node inside the daemon, whose only controller is its own user's.
    ToItself,
    /// A stand-alone agent, which lends only the platforms that its owner lists.
    ToOthers,
}

/// The providers of a node that keeps its state in `dir`.
pub fn providers(settings: &Settings, dir: &Path, lending: Lending) -> Result<Vec<Arc<dyn Provider>>, Error> {
    let listed = settings.section::<NodeSettings>("node")?.platforms;
    let external = settings.section("external")?;
    let mut providers = Vec::<Arc<dyn Provider>>::new();
    for platform in Platform::ALL.iter().filter(|platform| lending == Lending::ToItself || listed.contains(platform)) {
        match platform {
            Platform::Mock => providers.push(Arc::new(MockProvider::new(settings.section("mock")?))),
            Platform::Web => {
                let ProxySettings { extra_roots, .. } = settings.section("proxy")?;
                let has_spares = lending == Lending::ToItself && settings.is_unset("web.devices");
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                let spares = if has_spares { cores.clamp(2, MOST_BROWSERS) as u8 - 1 } else { 0 };
                let web = WebSettings {
                    private_origins: listed_origins(settings)?,
                    extra_roots,
                    spares,
                    ..settings.section("web")?
                };
                providers.push(Arc::new(WebProvider::new(web, dir.join("web"), lending == Lending::ToOthers)));
            }
            Platform::Android => providers.push(Arc::new(AndroidProvider::new(settings.section("android")?))),
            Platform::Harmony => providers.push(Arc::new(HarmonyProvider::new(settings.section("harmony")?))),
            Platform::Ios => providers.push(Arc::new(ios(settings, dir)?)),
            Platform::Desktop => providers.push(Arc::new(DesktopProvider::new(settings.section("desktop")?))),
        }
        providers.extend(tapproof_external::providers(&external, *platform)?);
    }
    Ok(providers)
}

/// The private origins that a lent browser may reach. An origin that the owner allows as an app is one of them.
pub(crate) fn listed_origins(settings: &Settings) -> Result<Vec<String>, Error> {
    let allowed = settings.policy().allowed_apps.into_iter().filter(|app| app.contains("://"));
    Ok(settings.section::<WebSettings>("web")?.private_origins.into_iter().chain(allowed).collect())
}

/// Its state lies beside the node's folder, so that the daemon and the agent of one home share what `setup ios` built.
pub(crate) fn ios(settings: &Settings, dir: &Path) -> Result<IosProvider, Error> {
    Ok(IosProvider::new(settings.section("ios")?, dir.with_file_name("ios")))
}

/// `doctor --repair`: mends what can be mended on this host, and says what was done.
pub async fn repair(settings: &Settings, home: &Home) -> Result<Vec<Diagnosis>, Error> {
    Ok(tapproof_apple::repair(&ios(settings, &home.agent())?).await)
}

/// Fails if `setup ios` has not been run, which is better known before a simulator is booted.
pub fn require_ios_build(settings: &Settings, home: &Home) -> Result<(), Error> {
    tapproof_apple::require_build(&ios(settings, &home.agent())?)
}

/// Each takes some hundreds of megabytes.
const MOST_BROWSERS: usize = 8;
