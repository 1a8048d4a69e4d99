//! Writing a driver's list of capabilities, and holding a step or a primitive to it.

use tapproof_plan::Key;
use tapproof_types::{
    device::{Capability, Support},
    error::Error,
};

use crate::{Primitive, Undelivered, unsupported};

pub fn noted(name: &str, support: Support, note: &str) -> Capability {
    Capability { name: name.to_owned(), support, note: Some(note.to_owned()) }
}

pub fn supported_if(name: &str, is_able: bool, why_not: &str) -> Capability {
    if is_able { Capability::supported(name) } else { Capability::unsupported(name, why_not) }
}

/// That this key can be pressed.
pub fn of_key(key: &Key) -> Capability {
    Capability::supported(&format!("press_key.{key}"))
}

/// Refuses a primitive that needs more than is listed as usable.
pub fn require(listed: &[Capability], primitive: &Primitive) -> Result<(), Undelivered> {
    require_named(listed, primitive.needs()).map_err(Undelivered::NotSent)
}

/// Refuses the first of these that is not listed as usable, with the list's reason as the hint.
pub fn require_named(listed: &[Capability], names: impl IntoIterator<Item = String>) -> Result<(), Error> {
    for name in names {
        let capability = listed.iter().find(|listed| listed.name == name);
        if !capability.is_some_and(Capability::is_usable) {
            let hint = capability.and_then(|listed| listed.note.clone());
            return Err(Error { hint, ..lacking(&name) });
        }
    }
    Ok(())
}

/// The refusal of a device that does not have this capability.
pub(crate) fn lacking(name: &str) -> Error {
    unsupported(format!("`{name}` is unsupported on this device"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_option_that_is_lacking_and_says_why() {
        let listed =
            [Capability::supported("press_key"), of_key(&Key::Home), supported_if("press_key.back", false, "no key")];
        let press = |key: Key| require(&listed, &Primitive::Press { key });
        assert_eq!(press(Key::Home), Ok(()));
        let refusal = unsupported("`press_key.back` is unsupported on this device").hint("no key");
        assert_eq!(press(Key::Back), Err(Undelivered::NotSent(refusal)));
        assert!(press(Key::Tab).is_err());
    }
}
