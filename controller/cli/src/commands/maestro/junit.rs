//! Maestro's JUnit report, with properties that say whether each flow is verified.

use std::time::Duration;

use jiff::ZonedDateTime;
use tapproof_screen::text::escape_markup as escape;

use super::{console::failure, shards::Shard, test::Ran};

/// `ran` has each shard's flows. With `is_strict`, a pass that is not verified is a failure.
pub(super) fn report(name: &str, shards: &[Shard], ran: &[Vec<Ran<'_>>], is_strict: bool) -> String {
    let mut xml = "<?xml version='1.0' encoding='UTF-8'?>\n<testsuites>\n".to_owned();
    for (shard, flows) in shards.iter().zip(ran) {
        let why = |ran: &Ran<'_>| {
            failure(ran).or_else(|| Some(ran.result().filter(|own| is_strict && !own.verified)?.summary.clone()))
        };
        let failures = flows.iter().filter_map(why).count();
        let times = times(
            flows.iter().map(|ran| ran.took).sum(),
            &flows.first().map_or_else(ZonedDateTime::now, |ran| ran.began.clone()),
        );
        let (name, device) = (escape(name), escape(&shard.device.info.name));
        xml += &format!(
            "  <testsuite name=\"{name}\" device=\"{device}\" tests=\"{}\" failures=\"{failures}\" {times}>\n",
            flows.len()
        );
        xml.extend(flows.iter().map(|ran| case(ran, why(ran))));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn case(ran: &Ran<'_>, failure: Option<String>) -> String {
    let about = &ran.job.about;
    let named =
        |key: &str| escape(about.properties.iter().find(|(own, _)| own == key).map_or(&about.name, |(_, value)| value));
    let (id, class, name) = (named("junitId"), named("junitClassname"), escape(&about.name));
    let here = std::env::current_dir().unwrap_or_default();
    let file = escape(&ran.job.path.strip_prefix(here).unwrap_or(&ran.job.path).display().to_string());
    let (status, times) = (if failure.is_some() { "ERROR" } else { "SUCCESS" }, times(ran.took, &ran.began));
    let mut xml = format!(
        "    <testcase id=\"{id}\" name=\"{name}\" classname=\"{class}\" file=\"{file}\" {times} status=\"{status}\">\n"
    );

    let mut properties = about.properties.clone();
    properties.retain(|(key, _)| !["junitId", "junitClassname"].contains(&key.as_str()));
    properties.extend((!about.tags.is_empty()).then(|| ("tags".to_owned(), about.tags.join(", "))));
    properties.push(("tapproof.verified".to_owned(), ran.is_verified().to_string()));
    if let Some(result) = ran.result() {
        properties.push(("tapproof.task".to_owned(), result.task_id.to_string()));
        properties.extend(result.doubts.iter().map(|doubt| ("tapproof.doubt".to_owned(), doubt.message.clone())));
    }
    xml += "      <properties>\n";
    xml.extend(
        properties
            .iter()
            .map(|(key, value)| format!("        <property name=\"{}\" value=\"{}\"/>\n", escape(key), escape(value))),
    );
    xml += "      </properties>\n";
    xml.extend(failure.map(|why| format!("      <failure>{}</failure>\n", escape(&why))));
    xml + "    </testcase>\n"
}

fn times(took: Duration, began: &ZonedDateTime) -> String {
    format!("time=\"{:.3}\" timestamp=\"{}\"", took.as_secs_f64(), began.strftime("%Y-%m-%dT%H:%M:%S"))
}
