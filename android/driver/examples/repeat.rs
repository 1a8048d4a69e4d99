//! The driver alone, for `scripts/benches/android.py`: opens the device named by its argument, with the settings in
//! force, and answers each line `observe COUNT` or `tap COUNT` with an empty line once it has done so many.

use std::{env, error::Error, io};

use tapproof_android::AndroidProvider;
use tapproof_config::{Home, Settings};
use tapproof_driver::{Primitive, Provider};
use tapproof_types::geometry::Point;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let provider = AndroidProvider::new(Settings::load(&Home::locate()?, &[])?.section("android")?);
    let mut driver = provider.open(&env::args().nth(1).ok_or("name a device")?.parse()?, &|_| ()).await?;
    driver.begin().await?;
    let tap = Primitive::Tap { point: Point { x: 5, y: 5 }, times: 1, hold: None, key: None };
    for line in io::stdin().lines() {
        let line = line?;
        let (what, count) = line.split_once(' ').ok_or("give a count")?;
        for _ in 0..count.parse::<u32>()? {
            match what {
                "tap" => driver.perform(&tap).await?,
                _ => drop(driver.observe().await?),
            }
        }
        println!();
    }
    Ok(())
}
