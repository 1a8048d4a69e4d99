//! The mouse and the keyboard, through XTEST, whose events an app cannot tell from a person's. Every call blocks.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use tapproof_driver::{Undelivered, unsupported};
use tapproof_plan::Button;
use tapproof_types::{
    error::{Code, Error},
    geometry::{Direction, Point},
};
use x11rb::{
    CURRENT_TIME, NONE,
    connection::Connection,
    errors::ReplyError,
    protocol::{
        Event,
        xproto::{self, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt as _, EventMask, KeyButMask},
        xtest::ConnectionExt as _,
    },
    wrapper::ConnectionExt as _,
};

use super::{
    display::{Display, unless_gone},
    keymap::{self, Keymap, Keysym},
};
use crate::desk::Input;

type Sent = Result<Result<(), Undelivered>, ReplyError>;

/// `window` is the app's, and `timeout` how long that may take over a key.
pub(super) fn send(display: &Display, input: Input, window: u32, timeout: Duration) -> Sent {
    let hand = Hand { display, window, timeout };
    match input {
        Input::Move(point) => hand.go(point)?,
        Input::Click { point, button, times, hold } => {
            let number = match button {
                Button::Left => 1,
                Button::Middle => 2,
                Button::Right => 3,
            };
            hand.click(point, number, times, hold)?;
        }
        Input::Wheel { point, direction, notches } => {
            let number = match direction {
                Direction::Up => 4,
                Direction::Down => 5,
                Direction::Left => 6,
                Direction::Right => 7,
            };
            hand.click(point, number, notches, Duration::ZERO)?;
        }
        Input::Drag { path, pause } => {
            for (step, &point) in path.iter().enumerate() {
                hand.go(point)?;
                if step == 0 {
                    hand.fake(xproto::BUTTON_PRESS_EVENT, 1)?;
                }
                hand.rest(pause)?;
            }
            hand.fake(xproto::BUTTON_RELEASE_EVENT, 1)?;
        }
        Input::Text(text) => return hand.strike(text.chars().map(|it| vec![keymap::of_character(it)]).collect()),
        Input::Chord(chord) => return hand.strike(vec![keymap::of_chord(&chord)]),
    }
    hand.await_app(MOMENT, Duration::ZERO).map(|_| Ok(()))
}

struct Hand<'d> {
    display: &'d Display,
    window: u32,
    timeout: Duration,
}

impl Hand<'_> {
    fn go(&self, point: Point) -> Result<(), ReplyError> {
        let [x, y] = [point.x, point.y].map(|at| at.try_into().unwrap_or(i16::MAX));
        self.display.x.xtest_fake_input(xproto::MOTION_NOTIFY_EVENT, 0, CURRENT_TIME, self.display.root, x, y, 0)?;
        Ok(())
    }

    fn click(&self, point: Point, button: u8, times: u32, hold: Duration) -> Result<(), ReplyError> {
        self.go(point)?;
        for _ in 0..times {
            self.fake(xproto::BUTTON_PRESS_EVENT, button)?;
            self.rest(hold)?;
            self.fake(xproto::BUTTON_RELEASE_EVENT, button)?;
        }
        Ok(())
    }

    /// Each stroke is keys that go down in order and come up in reverse. A symbol that no key has is lent a spare key,
    /// which is taken back only when the app has read it: an app looks a key up when it gets to it, not when it was sent.
    fn strike(&self, strokes: Vec<Vec<Keysym>>) -> Sent {
        let x = &self.display.x;
        let state = x.query_pointer(self.display.root)?.reply()?.mask;
        let mut keymap = Keymap::read(x, u16::from(state) & OTHER_LAYOUT != 0)?;
        let caps_lock = keymap.find(keymap::CAPS_LOCK).filter(|_| state.contains(KeyButMask::LOCK)).unwrap_or_default();
        let (mut rest, mut outcome) = (&strokes[..], Ok(()));
        while !rest.is_empty() && outcome.is_ok() {
            let batch: Vec<Vec<u8>> = rest.iter().map_while(|stroke| keymap.keys_for(stroke)).collect();
            if batch.is_empty() {
                let error = unsupported("the keyboard has no key for a character, and no spare key to lend it");
                return Ok(Err(if rest.len() == strokes.len() {
                    Undelivered::NotSent(error)
                } else {
                    Undelivered::Unknown(error)
                }));
            }
            rest = &rest[batch.len()..];
            let has_lent = keymap.lend(x)?;
            for keys in std::iter::once(&caps_lock).chain(&batch).chain([&caps_lock]) {
                keys.iter().try_for_each(|&key| self.fake(xproto::KEY_PRESS_EVENT, key))?;
                keys.iter().rev().try_for_each(|&key| self.fake(xproto::KEY_RELEASE_EVENT, key))?;
            }
            if has_lent && !self.await_app(self.timeout, UNASKED)? {
                let why = format!("the app did not take the keys within {:?}", self.timeout);
                outcome = Err(Undelivered::Unknown(Error::new(Code::OutcomeUnknown, why)));
            }
            keymap.take_back(x)?;
        }
        self.await_app(MOMENT, Duration::ZERO).map(|_| outcome)
    }

    /// Whether the app got through what it was sent. It answers a ping in its turn, to the root window; one that takes
    /// no pings is given the time `unasked`.
    fn await_app(&self, timeout: Duration, unasked: Duration) -> Result<bool, ReplyError> {
        let Display { x, root, atoms, .. } = self.display;
        let protocols = unless_gone(self.display.numbers(self.window, atoms.WM_PROTOCOLS))?;
        if !protocols.is_some_and(|protocols| protocols.contains(&atoms._NET_WM_PING)) {
            return self.rest(unasked).map(|()| true);
        }
        let listen = |events| x.change_window_attributes(*root, &ChangeWindowAttributesAux::new().event_mask(events));
        listen(EventMask::SUBSTRUCTURE_NOTIFY)?;
        x.sync()?;
        while x.poll_for_event()?.is_some() {}
        let ping = [atoms._NET_WM_PING, CURRENT_TIME, self.window, 0, 0];
        x.send_event(
            false,
            self.window,
            EventMask::NO_EVENT,
            ClientMessageEvent::new(32, self.window, atoms.WM_PROTOCOLS, ping),
        )?;
        x.flush()?;
        let deadline = Instant::now() + timeout;
        let answered = loop {
            match x.poll_for_event()? {
                Some(Event::ClientMessage(answer)) if answer.data.as_data32()[..3] == ping[..3] => break true,
                _ if Instant::now() >= deadline => break false,
                Some(_) => {}
                // The keys may have closed the window.
                None if unless_gone(x.get_geometry(self.window)?.reply())?.is_none() => break true,
                None => sleep(Duration::from_millis(2)),
            }
        };
        listen(EventMask::NO_EVENT)?;
        Ok(answered)
    }

    fn fake(&self, kind: u8, detail: u8) -> Result<(), ReplyError> {
        self.display.x.xtest_fake_input(kind, detail, CURRENT_TIME, NONE, 0, 0, 0)?;
        Ok(())
    }

    fn rest(&self, time: Duration) -> Result<(), ReplyError> {
        if !time.is_zero() {
            self.display.x.sync()?;
            sleep(time);
        }
        Ok(())
    }
}

/// The bits of the keyboard's state that say which of several layouts is on.
const OTHER_LAYOUT: u16 = 0x6000;
/// How long input is followed, so that the next does not overtake it: keys sent while a menu is closing are lost.
const MOMENT: Duration = Duration::from_secs(2);
/// What an app that answers no ping is given to read its keys.
const UNASKED: Duration = Duration::from_millis(250);
