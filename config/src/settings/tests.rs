use serde_json::json;
use tapproof_plan::policy::Rule;
use tapproof_types::error::{Code, Error};

use super::*;
use crate::LogOptions;

const DEFAULTS: &str = r#"
[policy] # operator only
allowed_apps = []
privileged = "approve_on_physical"
[web]
devices = 1
headless = true
program = ""
scale = 1.5
args = []
[web.labels]
[web.sizes] # free keys
phone = 390
[log]
level = "info"
format = "text"
max_file_bytes = 1
keep_files = 1
"#;

fn load(file: impl AsRef<[u8]>, variables: &[(&str, &str)], flags: &[(&str, Value)]) -> Result<Settings, ConfigError> {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::at(scratch.path()).unwrap();
    std::fs::write(home.config_file(), file).unwrap();
    Settings::layered(
        DEFAULTS,
        &home,
        variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        flags,
    )
}

/// The message from the file's name on, and the hint.
fn told(error: ConfigError) -> String {
    let error = Error::from(error);
    assert_eq!(error.code, Code::InvalidRequest);
    let message = &error.message[error.message.find("config.toml:").unwrap_or(0)..];
    error.hint.iter().fold(message.to_owned(), |text, hint| format!("{text} ({hint})"))
}

#[test]
fn the_shipped_defaults_load_and_agree_with_the_default_policy() {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::at(scratch.path()).unwrap();
    std::fs::write(home.config_file(), DEFAULT_TOML).unwrap();
    let settings = Settings::load(&home, &[]).unwrap();
    assert_eq!(settings.policy(), Policy::default());
    assert_eq!(home.evidence(&settings), home.path().join("evidence"));
    for (dir, path) in [("/srv/proof", "/srv/proof".into()), ("kept", home.path().join("kept"))] {
        assert_eq!(home.evidence(&Settings::load(&home, &[("evidence.dir", json!(dir))]).unwrap()), path);
    }
}

#[test]
fn each_layer_overrides_the_one_before() {
    let file = "[web]\ndevices = 2\nprogram = 'file'\nscale = 3\nargs = ['old']\n\
                labels.'10.0.0.1:5555' = ['lab']\nsizes.tablet = 800";
    let variables = [
        ("TAPPROOF_WEB__DEVICES", "3"),
        ("TAPPROOF_WEB__PROGRAM", "007\r"),
        ("TAPPROOF_WEB__HEADLESS", "No"),
        ("TAPPROOF_WEB__ARGS", "a, b"),
        ("TAPPROOF_HOME", "no setting"),
        ("TAPPROOF_SECRET_DB__PASSWORD", "nor this"),
    ];
    let settings = load(file, &variables, &[("web.devices", json!(4))]).unwrap();
    let wanted = json!({
        "devices": 4, "headless": false, "program": "007", "scale": 3, "args": ["a", "b"],
        "labels": {"10.0.0.1:5555": ["lab"]}, "sizes": {"phone": 390, "tablet": 800},
    });
    assert_eq!(settings.section::<Value>("web").unwrap(), wanted);
    assert_eq!(settings.section::<f64>("web.scale").unwrap(), 3.0);
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let text = "\u{feff}[web]\r\nprogram = 'é感'\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let little = utf16(u16::to_le_bytes);
    for file in [text.as_bytes(), &little, &utf16(u16::to_be_bytes)] {
        assert_eq!(load(file, &[], &[]).unwrap().section::<String>("web.program").unwrap(), "é感");
    }
    for (pasted, cause) in [("[web]\nprogram = “chrome”", "curly quotes"), ("[web]\ndevices =\u{a0}2", "no-break")]
    {
        assert!(told(load(pasted, &[], &[]).unwrap_err()).contains(cause), "{pasted}");
    }
    assert!(told(load(b"# caf\xe9", &[], &[]).unwrap_err()).contains("line 1 is not UTF-8"));
}

#[test]
fn a_mistake_in_the_file_is_told_with_its_line() {
    for (file, wanted) in [
        ("[web]\n\ndevises = 2", "3: there is no setting `web.devises` (did you mean `web.devices`?)"),
        ("\n[Web]", "2: there is no setting `Web` (did you mean `web`?)"),
        ("headless = true", "1: there is no setting `headless` (`headless` belongs under [web])"),
        ("[web]\ndevices = '2'", "2: `web.devices` should be a whole number, not text (its default is 1)"),
        ("web = 3", "1: `web` should be a table, not a whole number"),
        ("[web]\nprogram = chrome", "2: this is not TOML: invalid string"),
        ("[web]\rdevices = 1\rprogram = chrome", "3: this is not TOML"),
        ("[policy]\nprivileged = 'never'", "2: `policy.privileged`: unknown variant"),
        ("[policy]\n\nallowed_apps = ['a', 3]", "3: `policy.allowed_apps."),
    ] {
        let told = told(load(file, &[], &[]).unwrap_err());
        assert!(told.starts_with(&format!("config.toml:{wanted}")), "{told}");
    }
}

#[test]
fn a_mistake_in_a_variable_names_it() {
    let refusal = |name, value| {
        let settings = load("[log]\nlevel = 'warn'", &[(name, value)], &[]);
        told(settings.and_then(|settings| settings.section::<LogOptions>("log")).unwrap_err())
    };
    assert!(refusal("TAPPROOF_WEB__DEVICE", "2").starts_with("TAPPROOF_WEB__DEVICE: there is no setting"));
    assert!(refusal("TAPPROOF_WEB__DEVICES", "two").starts_with("TAPPROOF_WEB__DEVICES: `web.devices` should be"));
    assert!(refusal("TAPPROOF_LOG__LEVEL", "inof").starts_with("TAPPROOF_LOG__LEVEL: `log.level`: "));
    assert!(refusal("TAPPROOF_LOG__KEEP_FILES", "-1").starts_with("TAPPROOF_LOG__KEEP_FILES: `log.keep_files`: "));
}

#[test]
fn policy_comes_from_the_file_and_flags_and_never_the_environment() {
    let file = "policy.privileged = 'deny'";
    let policy = load(file, &[], &[("policy.allowed_apps", json!(["a.*"]))]).unwrap().policy();
    assert_eq!((policy.privileged, policy.allowed_apps), (Rule::Deny, vec!["a.*".to_owned()]));
    for name in ["TAPPROOF_POLICY__PRIVILEGED", "TAPPROOF_policy__privileged"] {
        assert!(told(load(file, &[(name, "allow")], &[]).unwrap_err()).contains("cannot be set from the environment"));
    }
}

#[test]
fn no_variable_sets_what_only_the_operator_may() {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::at(scratch.path()).unwrap();
    let load = |name: &str, value: &str| {
        Settings::layered(DEFAULT_TOML, &home, vec![(format!("TAPPROOF_{name}").into(), value.into())], &[])
    };
    let names = "POLICY__PRIVILEGED MCP__ELICIT_RISKS MCP__SECRETS MCP__FOLDERS MCP__ALLOWED_ORIGINS NODE__CONTROLLERS \
        NODE__CONTROLLERS__CI__DEVICES NODE__DEVICE_PROXY WEB__PRIVATE_ORIGINS PROXY__PRIVATE_ORIGINS PROXY__EXTRA_ROOTS \
        VISION__URL vision__url DESKTOP__PRIVATE DESKTOP__APPS__SH EXTERNAL__ADAPTERS__A__COMMAND";
    for name in names.split(' ') {
        assert!(told(load(name, "x").unwrap_err()).contains("cannot be set from the environment"), "{name}");
    }
    assert!(load("MCP__WAIT", "1s").is_ok() && load("NODE__DEVICE_PROXY__KEEP", "1s").is_ok());
}

#[test]
fn a_setting_is_shown_without_the_password_of_its_url() {
    let with_url = load("web.program = 'http://ann:sesame@host/'", &[], &[]).unwrap();
    let differences = with_url.differences(&load("", &[], &[]).unwrap()).concat();
    assert!(differences.contains("ann:⟦url_password⟧@host"), "{differences}");
    let refusal = told(load("policy.privileged = 'http://ann:sesame@host/'", &[], &[]).unwrap_err());
    assert!(refusal.contains("ann:⟦url_password⟧@host"), "{refusal}");
}

#[test]
fn a_client_is_told_how_its_settings_differ_from_a_daemons() {
    let client = load("web.headless = true", &[("TAPPROOF_WEB__DEVICES", "2")], &[]).unwrap();
    let client: Settings = serde_json::from_str(&serde_json::to_string(&client).unwrap()).unwrap();
    assert!(client.differences(&load("web.devices = 2", &[], &[]).unwrap()).is_empty());
    assert_eq!(
        client.differences(&load("", &[], &[("web.labels.rack", json!("a"))]).unwrap()),
        [
            "web.devices is 2 (from TAPPROOF_WEB__DEVICES), not 1 (from the defaults)",
            "web.labels.rack is unset, not \"a\" (from the command line)"
        ]
    );
}
