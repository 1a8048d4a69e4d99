//! Touches, keys and text. uitest does what it can; uinput does what needs exact timing or a second finger.

use std::time::Duration;

use tapproof_driver::{Undelivered, pinch_paths, shell::quote};
use tapproof_plan::Key;
use tapproof_screen::Element;
use tapproof_types::geometry::{Point, Rect};

use crate::{
    phone::{Phone, before_usage, refused, unconfirmed},
    profile::Tools,
};

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub phone: &'a Phone,
    pub tools: Tools,
}

impl Input<'_> {
    pub(crate) async fn tap(&self, point: Point, times: u32, hold: Option<Duration>) -> Result<(), Undelivered> {
        let at = place(point);
        match (times, hold) {
            (1, None) => self.uitest(&format!("click {at}"), Duration::ZERO).await,
            (2, None) => self.uitest(&format!("doubleClick {at}"), Duration::ZERO).await,
            _ => {
                let hold = hold.unwrap_or(TOUCH);
                let touch = format!("-d {at} -i {} -u {at}", millis(hold)?);
                let touches = vec![touch; times as usize].join(&format!(" -i {} ", millis(TOUCH)?));
                self.uinput(&touches, "touch up", (hold + TOUCH) * times).await
            }
        }
    }

    /// `gesture` is `swipe` or `drag`.
    pub(crate) async fn stroke(
        &self,
        gesture: &str,
        from: Point,
        to: Point,
        time: Duration,
    ) -> Result<(), Undelivered> {
        // uitest takes a speed, and falls back on its default for one that is out of range.
        let speed = (from.distance(to) / time.as_secs_f64().max(0.02)).clamp(200.0, 40_000.0) as u32;
        self.uitest(&format!("{gesture} {} {} {speed}", place(from), place(to)), time).await
    }

    pub(crate) async fn scroll(&self, from: Point, to: Point) -> Result<(), Undelivered> {
        if !self.tools.rests {
            return self
                .stroke("swipe", from, to, Duration::from_secs_f64(from.distance(to) / TOO_SLOW_TO_FLING))
                .await;
        }
        self.uinput(&format!("-m {} {} -k 250 400", place(from), place(to)), "startX", Duration::ZERO).await
    }

    pub(crate) async fn pinch(&self, area: Rect, scale: f64, time: Duration) -> Result<(), Undelivered> {
        let [left, right] = pinch_paths(scale).map(|path| path.map(|across| place(area.at(across, 0.5))).join(" "));
        let arguments = format!("-m {left} {right} -k 100 {}", millis(time)?);
        self.uinput(&arguments, "fingerCount:2", time).await
    }

    pub(crate) async fn press(&self, key: Key) -> Result<(), Undelivered> {
        let code = key_code(key).ok_or_else(|| Undelivered::unsupported(format!("HarmonyOS has no {key} key")))?;
        self.uitest(&format!("keyEvent {code}"), Duration::ZERO).await
    }

    /// `field` is the one that had the focus at the last read.
    pub(crate) async fn type_text(&self, text: &str, field: Option<&Element>) -> Result<(), Undelivered> {
        let (inputs, lasting) = self.typing(text, field)?;
        self.uitest_all(&inputs, lasting).await
    }

    /// The inputs that type the text, and how long they may take.
    fn typing(&self, text: &str, field: Option<&Element>) -> Result<(Vec<String>, Duration), Undelivered> {
        let word = quote(text);
        if text.contains('\0') || word.len() > LONGEST_TEXT {
            return Err(refused(format!("hdc carries at most {LONGEST_TEXT} bytes of text at once, and no NUL")));
        }
        let key_by_key = KEYSTROKE * text.len() as u32;
        if !self.tools.types_at_focus {
            let no_field = || refused("this version of uitest types only into a field that shows the focus".to_owned());
            let point = field.ok_or_else(no_field)?.bounds.centre();
            // 5.0.0 has no limit past which it pastes.
            return Ok((vec![format!("inputText {} {word}", place(point))], key_by_key));
        }
        // The tap that gave it the focus may have left the cursor anywhere.
        let has_text = field.is_some_and(|field| field.value.as_deref() != Some(""));
        let mut inputs = Vec::from_iter(has_text.then(|| format!("keyEvent {MOVE_TO_END}")));
        if !self.has_keys_for(text) {
            inputs.push(format!("text {word}"));
            return Ok((inputs, KEYSTROKE * KEYS_AT_ONCE as u32));
        }
        // Given this one word, uitest prints its usage and types nothing.
        let pieces = text.as_bytes().chunks(KEYS_AT_ONCE);
        let pieces = pieces.flat_map(|piece| piece.chunks(if piece == b"help" { 2 } else { KEYS_AT_ONCE }));
        inputs.extend(pieces.map(|piece| format!("text {}", quote(&String::from_utf8_lossy(piece)))));
        Ok((inputs, key_by_key))
    }

    /// Whether the text is typed key by key. uitest pastes any other, by way of the clipboard.
    pub(crate) fn has_keys_for(&self, text: &str) -> bool {
        text.len() <= self.most_keys() && text.chars().all(|c| matches!(c, ' '..='~'))
    }

    /// Typing at a point taps first, which moves the cursor, so it cannot be done in pieces.
    pub(crate) fn most_keys(&self) -> usize {
        if self.tools.types_at_focus { 5 * KEYS_AT_ONCE } else { KEYS_AT_ONCE }
    }

    pub(crate) async fn clear(&self) -> Result<(), Undelivered> {
        self.uitest_all(&[SELECT_ALL, DELETE].map(|codes| format!("keyEvent {codes}")), Duration::ZERO).await
    }

    async fn uitest(&self, input: &str, lasting: Duration) -> Result<(), Undelivered> {
        self.uitest_all(&[input.to_owned()], lasting).await
    }

    /// In one round trip. An input that is turned down keeps the rest from being sent.
    async fn uitest_all(&self, inputs: &[String], lasting: Duration) -> Result<(), Undelivered> {
        if inputs.is_empty() {
            return Ok(());
        }
        let commands: Vec<String> = inputs.iter().map(|input| format!("uitest uiInput {input}")).collect();
        let said = self.phone.act(&commands.join(" && "), lasting).await?;
        let text = said.text();
        // It exits 0 after an exception, whose text then stands in place of `No Error`. Some builds say nothing.
        match text.trim() {
            "" if said.succeeded => Ok(()),
            text if text.matches("No Error").count() == inputs.len() => Ok(()),
            text if inputs.len() == 1 && before_usage(text).is_some() => {
                Err(refused(format!("uitest turned the input down: {}", said.brief())))
            }
            _ => Err(doubtful("uitest", &said.brief())),
        }
    }

    async fn uinput(&self, arguments: &str, success: &str, lasting: Duration) -> Result<(), Undelivered> {
        if !self.tools.touch {
            return Err(Undelivered::unsupported("this phone has no uinput, which a timed touch needs"));
        }
        let said = self.phone.act(&format!("uinput -T {arguments}"), lasting).await?;
        // It repeats its arguments before it has checked them all.
        let text = said.text().to_lowercase();
        let complained = ["invalid", "out of range", "wrong", "fail"].iter().any(|word| text.contains(word));
        if said.text().contains(success) && !complained { Ok(()) } else { Err(doubtful("uinput", &said.brief())) }
    }
}

/// As `keyEvent` takes it.
pub(crate) fn key_code(key: Key) -> Option<&'static str> {
    Some(match key {
        Key::Back => "Back",
        Key::Home => "Home",
        Key::Power => "Power",
        Key::VolumeUp => "16",
        Key::VolumeDown => "17",
        Key::Up => "2012",
        Key::Down => "2013",
        Key::Left => "2014",
        Key::Right => "2015",
        Key::Center => "2016",
        Key::Tab => "2049",
        Key::Space => "2050",
        Key::Enter | Key::Action => "2054",
        Key::Delete => DELETE,
        Key::Paste => "2072 2038",
        Key::Escape => "2070",
        Key::AppSwitch => return None,
    })
}

/// uitest refuses a coordinate of 0.
fn place(point: Point) -> String {
    format!("{} {}", point.x.max(1), point.y.max(1))
}

/// Checked here, because uinput finds a time out of range only once the finger is down.
fn millis(time: Duration) -> Result<u128, Undelivered> {
    match time.as_millis() {
        millis @ ..=15_000 => Ok(millis.max(1)),
        _ => Err(Undelivered::unsupported("a touch on HarmonyOS lasts at most 15 s")),
    }
}

fn doubtful(program: &str, said: &str) -> Undelivered {
    unconfirmed(format!("{program} did not confirm the input: {said}"))
}

const MOVE_TO_END: &str = "2082";
const DELETE: &str = "2055";
const SELECT_ALL: &str = "2072 2017";
const TOUCH: Duration = Duration::from_millis(60);
const KEYSTROKE: Duration = Duration::from_millis(100);
/// In pixels a second.
const TOO_SLOW_TO_FLING: f64 = 600.0;
/// uitest pastes a longer text.
const KEYS_AT_ONCE: usize = 200;
const LONGEST_TEXT: usize = 30_000;

#[cfg(test)]
mod tests {
    use tapproof_screen::Role;

    use super::*;
    use crate::hdc::Hdc;

    #[test]
    fn an_old_uitest_is_given_the_time_to_type_every_key() {
        let settings = serde_json::json!({
            "enabled": true, "hdc": "", "server_port": 0,
            "command_timeout": "20s", "install_timeout": "1s", "reconnect_timeout": "1s",
        });
        let hdc = Hdc { program: "hdc".into(), port: 0 };
        let phone = Phone::new(hdc, String::new(), serde_json::from_value(settings).unwrap());
        let field = Element::new(Role::TextField, Rect::new(0, 0, 10, 10));
        let typing = Input { phone: &phone, tools: Tools::default() }.typing(&"x".repeat(2000), Some(&field));
        assert!(typing.unwrap().1 >= Duration::from_millis(50) * 2000);
    }
}
