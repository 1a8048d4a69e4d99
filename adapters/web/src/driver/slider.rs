//! Setting a slider or a wheel of the page's own: with the arrow keys, else with a tap on its track.

use serde::Deserialize;
use serde_json::json;
use tapproof_driver::Undelivered;
use tapproof_plan::Key;
use tapproof_screen::text::fold_case;

use crate::{cdp::Fault, keys, page::Pages, state::World};

/// What `position` in `world/fields.js` gives.
#[derive(Deserialize, PartialEq)]
struct Position {
    text: String,
    now: Option<f64>,
    least: Option<f64>,
    most: Option<f64>,
    upright: bool,
}

pub(super) struct Slider<'a> {
    pub pages: &'a Pages,
    pub world: &'a World,
    pub key: &'a str,
}

impl Slider<'_> {
    /// Gets as near as keys can. If they do not move it, this gives how far across and down its track to tap.
    pub(super) async fn set(&self, wanted: &str, takes_keys: bool) -> Result<Option<(f64, f64)>, Undelivered> {
        let (start, number) = (self.position().await?, wanted.trim().trim_end_matches('%').parse::<f64>().ok());
        let number = number.filter(|_| start.now.is_some());
        let has_moved = match number {
            _ if fold_case(&start.text) == fold_case(wanted) || (number.is_some() && number == start.now) => true,
            _ if !takes_keys => false,
            Some(number) => self.approach(number, &start).await?,
            None => self.look_for(wanted).await?,
        };
        let share = || {
            Some((number? - start.least.unwrap_or(0.0)) / (start.most.unwrap_or(100.0) - start.least.unwrap_or(0.0)))
        };
        Ok(share().filter(|_| !has_moved).map(|share| if start.upright { (0.5, 1.0 - share) } else { (share, 0.5) }))
    }

    /// Says whether it moved. The first press shows how far one goes, and which way.
    async fn approach(&self, wanted: f64, start: &Position) -> Result<bool, Undelivered> {
        let mut now = start.now.unwrap_or_default();
        for [more, less] in [[Key::Right, Key::Left], [Key::Up, Key::Down]] {
            let (mut step, mut has_moved) = (wanted - now, false);
            for _ in 0..MOST_ROUNDS {
                let needed = if has_moved { (wanted - now) / step } else { step.signum() };
                let times = (needed.abs().round() as usize).min(MOST_AT_ONCE);
                let later = self.press(if needed > 0.0 { more } else { less }, times).await?.now.unwrap_or(now);
                if later == now {
                    break;
                }
                step = if has_moved { step } else { (later - now) * needed };
                (now, has_moved) = (later, true);
            }
            if has_moved {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Goes one way until the text shows or the choices end or come round, and then the other.
    async fn look_for(&self, wanted: &str) -> Result<bool, Undelivered> {
        for key in [Key::Down, Key::Up] {
            let mut seen = vec![self.position().await?.text];
            while seen.len() < MOST_ROUNDS {
                let Position { text, .. } = self.press(key, 1).await?;
                if fold_case(&text) == fold_case(wanted) {
                    return Ok(true);
                }
                if seen.contains(&text) {
                    break;
                }
                seen.push(text);
            }
        }
        Ok(true)
    }

    /// Where it stands afterwards. The page is given some frames to move it.
    async fn press(&self, key: Key, times: usize) -> Result<Position, Undelivered> {
        let before = self.position().await?;
        for _ in 0..times {
            keys::press(self.pages, &key.into()).await.map_err(|why| Undelivered::Unknown(why.into_error()))?;
        }
        for _ in 0..FRAMES.min(times * FRAMES) {
            self.pages.run(self.world, "nextFrame", json!([])).await.map_err(Fault::unknown)?;
            if self.position().await? != before {
                break;
            }
        }
        self.position().await
    }

    async fn position(&self) -> Result<Position, Undelivered> {
        let found = self.pages.run(self.world, "position", json!([self.key])).await.map_err(Fault::unknown)?;
        Position::deserialize(found).map_err(|error| Fault::Refused(error.to_string()).unknown())
    }
}

const MOST_ROUNDS: usize = 500;
const MOST_AT_ONCE: usize = 50;
const FRAMES: usize = 12;
