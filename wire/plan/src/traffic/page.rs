//! Which pages `url_matches` names, and how much of a page's address must go on record for it.

use std::str::FromStr;

use super::{Address, UrlPattern};

/// A [`UrlPattern`], and after a `#` another for the route that an app keeps there.
pub struct PagePattern {
    page: UrlPattern,
    route: Option<UrlPattern>,
}

impl PagePattern {
    pub fn matches(&self, url: &str) -> bool {
        let (page, route) = url.split_once('#').unwrap_or((url, ""));
        let fits =
            |pattern: &UrlPattern, url: &str| Address::parse(url).is_some_and(|address| pattern.matches(&address));
        fits(&self.page, page)
            && self.route.as_ref().is_none_or(|own| fits(own, &format!("http://route{}", as_path(route))))
    }

    /// The address with no query value that these patterns do not spell out, and no fragment unless one has one.
    pub fn named_part(patterns: &[Self], address: &str) -> String {
        let spelt = |url: &str, patterns: Vec<&UrlPattern>| {
            let (path, query) = url.split_once('?').unwrap_or((url, ""));
            let named = UrlPattern::named_part(patterns.into_iter(), query);
            if named.is_empty() { path.to_owned() } else { format!("{path}?{named}") }
        };
        let (page, route) = address.split_once('#').unwrap_or((address, ""));
        let (page, routes) = (
            spelt(page, patterns.iter().map(|own| &own.page).collect()),
            patterns.iter().filter_map(|own| own.route.as_ref()).collect::<Vec<_>>(),
        );
        if routes.is_empty() || route.is_empty() { page } else { format!("{page}#{}", spelt(&as_query(route), routes)) }
    }
}

impl FromStr for PagePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (page, route) = text.trim().split_once('#').map_or((text, None), |(page, route)| (page, Some(route)));
        let page = if page.is_empty() && route.is_some() { "*" } else { page };
        Ok(Self { page: page.parse()?, route: route.map(|route| as_path(route).parse()).transpose()? })
    }
}

fn as_path(route: &str) -> String {
    format!("/{}", as_query(route))
}

/// A fragment of pairs alone, as a login leaves its token in, is a query.
fn as_query(route: &str) -> String {
    let is_pairs = route.split('?').next().is_some_and(|path| path.contains('='));
    if is_pairs { format!("?{route}") } else { route.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_matched_by_a_record_that_has_no_token() {
        for (pattern, address, fits) in [
            ("/orders/*", "https://a.test/orders/7?token=T0K#top", true),
            ("/orders", "https://a.test/orders/7", false),
            ("/find?q=tea", "https://a.test/find?token=T0K&q=tea", true),
            ("/find?q=tea", "https://a.test/find?q=T0K", false),
            ("#/active", "https://a.test/#/active?token=T0K", true),
            ("/#/active", "https://a.test/#/all", false),
            ("#/active", "https://a.test/#access_token=T0K", false),
            ("#tab=2", "https://a.test/#token=T0K&tab=2", true),
        ] {
            let patterns = [pattern.parse::<PagePattern>().unwrap()];
            let kept = PagePattern::named_part(&patterns, address);
            assert_eq!((patterns[0].matches(&kept), kept.contains("T0K")), (fits, false), "{pattern}: {kept}");
        }
    }
}
