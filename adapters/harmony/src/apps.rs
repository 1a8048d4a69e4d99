//! Installing, starting and stopping apps, and their permissions.

use std::{path::Path, time::Duration};

use serde::Deserialize;
use tapproof_driver::{Undelivered, shell::quote};
use tapproof_model::{
    error::{Code, Error},
    ids::AppId,
    plan::Launch,
};

use crate::phone::{Phone, brief, refused, unsent};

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
    let bundle = Bundle::read(phone, app).await?;
    let (module, ability) = bundle.entry().ok_or_else(|| refused(format!("{app} has no ability to launch")))?;
    let name = quote(app.as_str());
    if !options.resume || options.clear_state {
        terminate(phone, app).await?;
    }
    if options.clear_state {
        let said = phone.act(&format!("bm clean -n {name} -d"), Duration::ZERO).await?;
        said.expect("successfully", &format!("the data of {app} was not cleared"))?;
    }
    let command = format!("aa start -b {name} -a {} -m {}", quote(ability), quote(module));
    start(phone, &command, &format!("{app} did not start")).await
}

pub(crate) async fn open_url(phone: &Phone, url: &str) -> Result<(), Undelivered> {
    start(phone, &format!("aa start -U {}", quote(url)), "the URL was not opened").await
}

pub(crate) async fn terminate(phone: &Phone, app: &AppId) -> Result<(), Undelivered> {
    let said = phone.act(&format!("aa force-stop {}", quote(app.as_str())), Duration::ZERO).await?;
    let Err(failure) = said.expect("successfully", &format!("{app} was not stopped")) else { return Ok(()) };
    // Some versions call it an error to stop what is not running.
    let [running] = phone.read([&pidof(app)]).await.map_err(unsent)?;
    if running.text().trim().is_empty() { Ok(()) } else { Err(failure) }
}

pub(crate) async fn install(phone: &Phone, package: &Path) -> Result<(), Undelivered> {
    let said = phone.install(package).await?;
    // A package that is turned down gets the same `[Info]` line and `AppMod finish` as one that is taken.
    match said.split_once("msg:").map(|(_, verdict)| verdict.replace("AppMod finish", "")) {
        Some(verdict) if verdict.contains("install bundle successfully") => Ok(()),
        Some(verdict) => Err(Undelivered::NotSent(
            Error::new(Code::ActionFailed, format!("the phone turned the package down: {}", brief(&verdict)))
                .hint("a phone takes only a package that is signed with a profile that lists that phone"),
        )),
        None => Err(Undelivered::Unknown(Error::new(
            Code::OutcomeUnknown,
            format!("hdc did not say how the install ended: {}", brief(&said)),
        ))),
    }
}

pub(crate) async fn set_permission(phone: &Phone, app: &AppId, name: &str, granted: bool) -> Result<(), Undelivered> {
    let own_names = match PERMISSIONS.iter().find(|(common, _)| *common == name) {
        Some((_, names)) => names.iter().map(|name| format!("ohos.permission.{name}")).collect(),
        None if name.contains('.') => vec![name.to_owned()],
        None => {
            let known = PERMISSIONS.map(|(common, _)| common).join(", ");
            let error = Error::new(Code::ActionFailed, format!("HarmonyOS has no permission called {name:?}"));
            return Err(Undelivered::NotSent(error.hint(format!("use {known}, or a whole `ohos.permission.` name"))));
        }
    };
    let token = Bundle::read(phone, app).await?.application_info.access_token_id;
    // An app asks for only some of a group, and the others are then refused.
    let mut outcomes = Vec::new();
    for own_name in own_names {
        let command = format!("atm perm {} -i {token} -p {}", if granted { "-g" } else { "-c" }, quote(&own_name));
        let said = phone.act(&command, Duration::ZERO).await?;
        outcomes.push(said.expect("Success", &format!("{own_name} was not changed for {app}")));
    }
    outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
}

pub(crate) fn pidof(app: &AppId) -> String {
    format!("pidof {}", quote(app.as_str()))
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
        let [said] = phone.read([&format!("bm dump -n {}", quote(app.as_str()))]).await.map_err(unsent)?;
        if said.text().trim_start().starts_with("error: failed to get information") {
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

const PERMISSIONS: [(&str, &[&str]); 7] = [
    ("camera", &["CAMERA"]),
    ("microphone", &["MICROPHONE"]),
    ("location", &["APPROXIMATELY_LOCATION", "LOCATION"]),
    ("contacts", &["READ_CONTACTS", "WRITE_CONTACTS"]),
    ("calendar", &["READ_CALENDAR", "WRITE_CALENDAR"]),
    ("photos", &["READ_IMAGEVIDEO", "WRITE_IMAGEVIDEO"]),
    ("bluetooth", &["ACCESS_BLUETOOTH"]),
];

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
