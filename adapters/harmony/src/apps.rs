//! Installing, starting, stopping and removing apps.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::Deserialize;
use tapproof_driver::{Undelivered, shell::quote};
use tapproof_plan::{Extra, Launch};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};
use tokio::time::sleep;

use crate::{
    hdc::POLL,
    permissions::Wanted,
    phone::{Phone, Said, brief, refused, unconfirmed, unsent},
    process::{pidof, pids},
};

/// What `bm dump -n` says of an app.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bundle {
    entry_module_name: String,
    hap_module_infos: Vec<Module>,
    application_info: Application,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Module {
    module_name: String,
    main_element_name: String,
    ability_infos: Vec<Ability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ability {
    name: String,
    skills: Vec<Skill>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Skill {
    entities: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Application {
    access_token_id: u64,
}

pub(crate) async fn launch(phone: &Phone, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
    let (permissions, extras) = (Wanted::parse(&options.permissions)?, extras(&options.extras)?);
    let bundle = Bundle::read(phone, app).await?;
    let (module, ability) = bundle.entry().ok_or_else(|| refused(format!("{app} has no ability to launch")))?;
    let name = quote(app.as_str());
    if !options.resume || options.clear_state {
        terminate(phone, app).await?;
    }
    if options.clear_state {
        let clean = |part: &str| format!("bm clean -n {name} {part}");
        for said in phone.act_all([&clean("-d"), &clean("-c")], Duration::ZERO).await? {
            said.expect("successfully", &format!("the data of {app} was not cleared"))?;
        }
    }
    // Clearing the data takes back what was granted.
    permissions.apply(phone, app, bundle.application_info.access_token_id).await?;
    let command = format!("aa start -b {name} -a {} -m {}{extras}", quote(ability), quote(module));
    start(phone, &command, &format!("{app} did not start")).await
}

/// As options of `aa start`.
fn extras(extras: &BTreeMap<String, Extra>) -> Result<String, Undelivered> {
    let option = |(key, extra): (&String, &Extra)| {
        let lacking =
            |what: &str| Undelivered::unsupported(format!("the extra {key:?} is {what}, which `aa` cannot pass"));
        let (flag, value) = match extra {
            Extra::Bool(value) => ("--pb", value.to_string()),
            Extra::Integer(value) => ("--pi", i32::try_from(*value).map_err(|_| lacking("over 32 bits"))?.to_string()),
            Extra::Float(_) => return Err(lacking("a fraction")),
            Extra::Text(text) if text.is_empty() => ("--psn", String::new()),
            // OpenHarmony 5.0 would go on to read it as an option.
            Extra::Text(text) if text.starts_with('-') => return Err(lacking("a text that starts with a dash")),
            Extra::Text(text) => ("--ps", quote(text)),
        };
        let option = format!(" {flag} {} {value}", quote(key));
        if option.contains('\0') { Err(lacking("a text with a NUL")) } else { Ok(option) }
    };
    extras.iter().map(option).collect()
}

pub(crate) async fn open_url(phone: &Phone, url: &str) -> Result<(), Undelivered> {
    // With a web address alone, `aa` reports success and opens no browser.
    let is_web = url.split_once(':').is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()));
    let browse = if is_web { " -A ohos.want.action.viewData -e entity.system.browsable" } else { "" };
    start(phone, &format!("aa start -U {}{browse}", quote(url)), "the URL was not opened").await
}

pub(crate) async fn terminate(phone: &Phone, app: &AppId) -> Result<(), Undelivered> {
    stop(phone, app, "").await
}

/// Returns once the processes have gone, which may be later than `aa` answers.
pub(crate) async fn stop(phone: &Phone, app: &AppId, options: &str) -> Result<(), Undelivered> {
    let (find, stop) = (pidof(app), format!("aa force-stop {}{options}", quote(app.as_str())));
    let [before, said, mut now] = phone.act_all([&find, &stop, &find], Duration::ZERO).await?;
    // Some versions call it an error to stop what is not running.
    if !pids(&now).is_empty() {
        said.expect("successfully", &format!("{app} was not stopped"))?;
    }
    for _ in 0..EXIT_LOOKS {
        if !pids(&now).iter().any(|pid| pids(&before).contains(pid)) {
            return Ok(());
        }
        sleep(POLL).await;
        [now] = phone.read([&find]).await.map_err(|lost| Undelivered::Unknown(lost.into()))?;
    }
    Err(unconfirmed(format!("{app} was told to stop, and is still running")))
}

pub(crate) async fn uninstall(phone: &Phone, app: &AppId) -> Result<(), Undelivered> {
    let remove = format!("bm uninstall -n {}", quote(app.as_str()));
    let [said, after] = phone.act_all([&remove, &describe(app)], phone.settings.install_timeout).await?;
    if is_missing(&after) {
        return Ok(());
    }
    said.expect("successfully", &format!("{app} was not removed"))?;
    Err(unconfirmed(format!("{app} is still installed; of a system app, only the updates can be removed")))
}

pub(crate) async fn install(phone: &Phone, package: &Path) -> Result<(), Undelivered> {
    let said = phone.send_file(&["install", "-r"], package, &[]).await?;
    // A package that is turned down gets the same `[Info]` line and `AppMod finish` as one that is taken.
    match said.split_once("msg:").map(|(_, verdict)| verdict.replace("AppMod finish", "")) {
        Some(verdict) if verdict.contains("install bundle successfully") => Ok(()),
        Some(verdict) => Err(Undelivered::NotSent(
            Error::new(Code::ActionFailed, format!("the phone turned the package down: {}", brief(&verdict)))
                .hint("a phone takes only a package that is signed with a profile that lists that phone"),
        )),
        None => Err(unconfirmed(format!("hdc did not say how the install ended: {}", brief(&said)))),
    }
}

pub(crate) async fn set_permission(phone: &Phone, app: &AppId, name: &str, granted: bool) -> Result<(), Undelivered> {
    let wanted = Wanted::parse(&[(name.to_owned(), granted)].into())?;
    wanted.apply(phone, app, Bundle::read(phone, app).await?.application_info.access_token_id).await
}

fn describe(app: &AppId) -> String {
    format!("bm dump -n {}", quote(app.as_str()))
}

fn is_missing(description: &Said) -> bool {
    description.text().trim_start().starts_with("error: failed to get information")
}

async fn start(phone: &Phone, command: &str, failure: &str) -> Result<(), Undelivered> {
    let said = phone.act(command, Duration::ZERO).await?;
    match said.expect("start ability successfully", failure) {
        Err(_) if said.text().contains("10106102") => Err(Undelivered::NotSent(locked(phone))),
        outcome => outcome,
    }
}

pub(crate) fn locked(phone: &Phone) -> Error {
    Error::new(Code::DeviceUnavailable, format!("the screen of {} is locked", phone.key))
        .hint("unlock it; a phone that runs unattended should have no passcode")
}

impl Bundle {
    async fn read(phone: &Phone, app: &AppId) -> Result<Self, Undelivered> {
        let [said] = phone.read([&describe(app)]).await.map_err(unsent)?;
        if is_missing(&said) {
            let error = Error::new(Code::AppNotFound, format!("{app} is not installed on {}", phone.key));
            return Err(Undelivered::NotSent(error.hint("`hdc shell bm dump -a` lists the bundle names")));
        }
        Self::parse(&said.text()).ok_or_else(|| refused(format!("the phone did not describe {app}: {}", said.brief())))
    }

    /// The JSON comes after a line with the bundle's name.
    fn parse(dump: &str) -> Option<Self> {
        serde_json::Deserializer::from_str(&dump[dump.find("\n{")?..]).into_iter().next()?.ok()
    }

    /// The module and ability behind the app's icon. `isLauncherAbility` is no guide: it is false even on those.
    fn entry(&self) -> Option<(&str, &str)> {
        let mut modules: Vec<&Module> = self.hap_module_infos.iter().collect();
        modules.sort_by_key(|module| module.module_name != self.entry_module_name);
        modules.into_iter().find_map(|module| {
            let is_main = |ability: &&Ability| ability.name == module.main_element_name;
            let is_home = |ability: &&Ability| {
                ability.skills.iter().flat_map(|skill| &skill.entities).any(|entity| entity == "entity.system.home")
            };
            let abilities = || module.ability_infos.iter();
            let main = abilities().find(is_main).filter(|_| module.module_name == self.entry_module_name);
            Some((module.module_name.as_str(), main.or_else(|| abilities().find(is_home))?.name.as_str()))
        })
    }
}

const EXIT_LOOKS: usize = 50;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_module_whose_main_element_is_no_ability_gives_way_to_the_home_skill() {
        let dump = r#"com.example.shop:
{"entryModuleName": "entry", "hapModuleInfos": [
  {"moduleName": "share", "mainElementName": "Share", "abilityInfos": [{"name": "Share"}]},
  {"moduleName": "entry", "mainElementName": "Widget", "abilityInfos": [
    {"name": "Pay"}, {"name": "Shop", "skills": [{"entities": ["entity.system.home"]}]}]}]}"#;
        assert_eq!(Bundle::parse(dump).unwrap().entry(), Some(("entry", "Shop")));
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn the_entry_abilities_in_the_corpus_are_found() {
        let folder = Path::new(&std::env::var_os("TAPPROOF_CORPUS").unwrap()).join("apple-and-harmony/harmony");
        let cases =
            [("camera", "phone", "com.huawei.hmos.camera.MainAbility"), ("huawei-video", "entry", "MainAbility")];
        for (file, module, ability) in cases {
            let dump = std::fs::read_to_string(folder.join(format!("bm-dump-{file}.txt"))).unwrap();
            assert_eq!(Bundle::parse(&dump).unwrap().entry(), Some((module, ability)));
        }
    }
}
