//! What starting an app has in common on simulators and phones.

use tapproof_driver::Undelivered;
use tapproof_plan::{Extra, Launch};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};

/// What the app is started with. A language, a region and extras are arguments too, which iOS reads as user defaults.
pub(crate) fn launch_arguments(options: &Launch) -> Vec<String> {
    let locale = options.locale.iter().flat_map(|tag| {
        ["-AppleLanguages".to_owned(), format!("({tag})"), "-AppleLocale".to_owned(), tag.replace('-', "_")]
    });
    let extras = options.extras.iter().flat_map(|(name, value)| [format!("-{name}"), user_default(value)]);
    options.args.iter().cloned().chain(locale).chain(extras).collect()
}

/// iOS reads the value as a property list if it can, and as a string if not.
fn user_default(extra: &Extra) -> String {
    match extra {
        Extra::Bool(value) => format!("<{value}/>"),
        Extra::Integer(value) => format!("<integer>{value}</integer>"),
        Extra::Float(value) => format!("<real>{value}</real>"),
        // As it is, an app that reads its arguments for itself understands it too.
        Extra::Text(text) if text.starts_with(char::is_alphanumeric) && !text.contains([';', '=', ' ', '\n']) => {
            text.clone()
        }
        Extra::Text(text) => format!("<string>{}</string>", quick_xml::escape::escape(text)),
    }
}

pub(crate) fn not_installed(app: &AppId) -> Undelivered {
    let error = Error::new(Code::AppNotFound, format!("{app} is not installed"));
    Undelivered::NotSent(error.hint("check the bundle id, or add an `install_app` step"))
}
