//! What stays the same about a phone while it is connected: what it is, and which commands its version has.

use tapproof_driver::output::parse_size;
use tapproof_types::{device::DeviceKind, error::Error, geometry::Size};

use crate::phone::{Phone, Said};

#[derive(Clone, Debug)]
pub(crate) struct Profile {
    pub name: Option<String>,
    pub model: Option<String>,
    pub os_version: Option<String>,
    pub screen: Size,
}

/// What the input programs of this version can do, by their own usage text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tools {
    /// `uitest uiInput`, without which nothing can be driven.
    pub input: bool,
    /// `uitest uiInput text`. Older versions can only type at a point, which they tap first.
    pub types_at_focus: bool,
    /// `uinput -T`, which can hold a touch for a given time.
    pub touch: bool,
    /// `uinput -T -m` takes several fingers, and can rest before it lifts.
    pub rests: bool,
    pub permissions: bool,
    /// `mediatool send`, which some builds leave out.
    pub media: bool,
}

impl Profile {
    pub(crate) async fn read(phone: &Phone) -> Result<Self, Error> {
        let [name, model, version, screen] = phone
            .read([
                "param get const.product.name",
                "param get const.product.model",
                "param get const.product.software.version",
                "hidumper -s RenderService -a screen",
            ])
            .await?;
        let screen = screen_size(&screen.text()).unwrap_or_default();
        Ok(Self { name: parameter(&name), model: parameter(&model), os_version: parameter(&version), screen })
    }

    /// A key on loopback proves nothing, as a forwarded phone has one too.
    pub(crate) fn kind(&self) -> DeviceKind {
        let is_emulator = [&self.name, &self.model].into_iter().flatten().any(|it| it.eq_ignore_ascii_case("emulator"));
        if is_emulator { DeviceKind::Virtual } else { DeviceKind::Physical }
    }
}

impl Tools {
    pub(crate) async fn read(phone: &Phone) -> Result<Self, Error> {
        let [uitest, uinput, atm, mediatool] =
            phone.read(["uitest uiInput help", "uinput --help", "atm perm -h", "mediatool"]).await?;
        let (uitest, uinput) = (uitest.text(), uinput.text());
        Ok(Self {
            input: uitest.contains("keyEvent"),
            types_at_focus: uitest.lines().any(|line| line.trim_start().starts_with("text ")),
            touch: uinput.contains("--touch"),
            rests: uinput.contains("keep time"),
            permissions: atm.text().contains("--grant"),
            media: mediatool.text().contains("send file from path"),
        })
    }
}

fn parameter(said: &Said) -> Option<String> {
    let value = said.text().trim().to_owned();
    (said.succeeded && !value.is_empty() && !value.starts_with("Get parameter")).then_some(value)
}

/// A foldable lists several screens; the one that is on is meant.
fn screen_size(dump: &str) -> Option<Size> {
    let size = |line: &str| {
        let (_, rest) = line.split_once("render size: ").or_else(|| line.split_once("render resolution="))?;
        parse_size(rest.split([',', ' ']).next()?)
    };
    dump.lines().filter(|line| line.contains("POWER_STATUS_ON")).chain(dump.lines()).find_map(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_foldable_has_the_size_of_the_screen_that_is_on() {
        let dump = "screen[0]: id=0, powerStatus=POWER_STATUS_OFF, render resolution=2224x2496, isVirtual=false\n\
                    screen[1]: id=5, powerstatus=POWER_STATUS_ON, render size: 1080x2504, isvirtual=false";
        assert_eq!(screen_size(dump), Some(Size { width: 1080, height: 2504 }));
        assert_eq!(screen_size(dump.lines().next().unwrap()), Some(Size { width: 2224, height: 2496 }));
    }
}
