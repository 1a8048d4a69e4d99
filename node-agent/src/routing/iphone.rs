//! An iPhone's proxy, which only its Settings app shows and sets. The plans beside this file go there and make each
//! change, in English or Chinese; this file reads the pages on which they end.
//!
//! From iOS 18 the Wi-Fi row is one button, named "Wi-Fi, NETWORK". The connected network is listed first.

use std::{
    fmt::Display,
    net::{IpAddr, SocketAddr},
};

use async_trait::async_trait;
use tapproof_driver::{
    Driver, Primitive, Undelivered,
    route::{ProxySettings, Reach, Setting, Snapshot},
};
use tapproof_plan::{Key, Launch, Plan, template};
use tapproof_screen::{Element, Role, Screen};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};

use crate::{device::Device, node::Shared, run};

pub(crate) struct IPhone<'a> {
    node: &'a Shared,
    device: &'a Device,
    driver: &'a mut dyn Driver,
    page: Page,
    address: Option<IpAddr>,
    /// The app that was in front when the screen was taken over. It is `None` until then.
    interrupted: Option<Option<AppId>>,
}

#[derive(PartialEq)]
enum Page {
    Elsewhere,
    Network,
    Proxy,
}

impl<'a> IPhone<'a> {
    pub(crate) fn new(node: &'a Shared, device: &'a Device, driver: &'a mut dyn Driver) -> Self {
        Self { node, device, driver, page: Page::Elsewhere, address: None, interrupted: None }
    }

    async fn take_over(&mut self) -> Result<(), Error> {
        self.page = Page::Elsewhere;
        if self.interrupted.is_none() {
            self.driver.begin().await?;
            self.interrupted = Some(self.driver.observe().await?.app.map(|front| front.app_id));
        }
        Ok(())
    }

    /// Runs a plan that ends on this page, and returns the screen.
    async fn follow(&mut self, plan: &str, vars: &[(&str, String)], page: Page) -> Result<Screen, Error> {
        let broken = |why: &dyn Display| Error::new(Code::Internal, format!("a plan for Settings is broken: {why}"));
        let plan: Plan = serde_json::from_str(plan).map_err(|error| broken(&error))?;
        let value = |name: &str| vars.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
        let plan = template::fill(&plan, value).map_err(|error| broken(&error))?;
        self.take_over().await?;
        let goal = plan.goal.clone();
        // What the failure says of the screen stays here: Settings is no app that the controller was lent.
        let screen = run::own_plan(self.node, self.device, self.driver, plan).await.map_err(|error| {
            tracing::warn!("{goal}: {error}");
            let message = format!("a plan in its Settings app ended with `{}` ({goal})", error.code);
            Error::new(error.code, message).hint("the phone must be unlocked, on Wi-Fi, and in English or Chinese")
        })?;
        self.page = page;
        Ok(screen)
    }

    async fn network_page(&mut self) -> Result<Screen, Error> {
        match self.page {
            Page::Network => self.driver.observe().await,
            Page::Elsewhere | Page::Proxy => self.follow(include_str!("iphone/network.json"), &[], Page::Network).await,
        }
    }

    async fn proxy_page(&mut self) -> Result<Screen, Error> {
        if self.page == Page::Proxy {
            return self.driver.observe().await;
        }
        self.network_page().await?;
        self.follow(include_str!("iphone/proxy.json"), &[], Page::Proxy).await
    }
}

#[async_trait]
impl ProxySettings for IPhone<'_> {
    fn reach(&self) -> Reach {
        Reach::Lan
    }

    fn by_hand(&self, proxy: Option<SocketAddr>) -> String {
        let choice =
            proxy.map_or("Off".to_owned(), |to| format!("Manual, with the server {} and port {}", to.ip(), to.port()));
        format!("in Settings, Wi-Fi, the network's (i), Configure Proxy, choose {choice}, and Save")
    }

    async fn read(&mut self) -> Result<Snapshot, Error> {
        let page = self.network_page().await?;
        self.address = beside(&page, &["IP Address", "IP地址", "IP 地址"]).and_then(|address| address.parse().ok());
        let setting = match beside(&page, &["Configure Proxy", "配置代理"]) {
            Some("Off" | "None" | "关闭" | "无") => Setting::Off,
            Some("Automatic" | "Auto" | "自动") => Setting::Automatic(String::new()),
            Some("Manual" | "手动") => {
                let page = self.proxy_page().await?;
                let [host, port] = [["Server", "服务器"], ["Port", "端口"]].map(|names| beside(&page, &names));
                let unread = || Error::new(Code::ActionFailed, "its Settings app shows no server and port");
                Setting::Manual(host.zip(port).map(|(host, port)| format!("{host}:{port}")).ok_or_else(unread)?)
            }
            _ => return Err(Error::new(Code::ActionFailed, "its Settings app does not show whether a proxy is on")),
        };
        Ok(Snapshot { network: title(&page), ..setting.into() })
    }

    fn address(&self) -> Option<IpAddr> {
        self.address
    }

    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error> {
        self.proxy_page().await?;
        let vars = [("host", proxy.ip().to_string()), ("port", proxy.port().to_string())];
        self.follow(include_str!("iphone/manual.json"), &vars, Page::Network).await.map(drop)
    }

    async fn restore(&mut self, _saved: &Snapshot, _ours: SocketAddr) -> Result<(), Error> {
        self.proxy_page().await?;
        self.follow(include_str!("iphone/off.json"), &[], Page::Network).await.map(drop)
    }

    async fn knock(&mut self, _to: SocketAddr, url: &str) -> Result<(), Error> {
        self.take_over().await?;
        let opened = self.driver.perform(&Primitive::OpenUrl { url: url.to_owned() }).await;
        opened.map_err(Undelivered::into_error)
    }

    async fn leave(&mut self) {
        let Some(front) = self.interrupted.take() else { return };
        self.page = Page::Elsewhere;
        let back = match front.filter(|app| app.as_str() != "com.apple.springboard") {
            Some(app) => Primitive::Launch { app, options: Launch { resume: true, ..Launch::default() } },
            None => Primitive::Press { key: Key::Home },
        };
        // Beginning again makes the driver forget that it launched anything.
        if self.driver.perform(&back).await.is_err() || self.driver.begin().await.is_err() {
            tracing::warn!("the phone was left in its Settings app");
        }
    }
}

/// The value of the row with one of these names: the row's own, or what stands to the right of its name.
fn beside<'s>(page: &'s Screen, names: &[&str]) -> Option<&'s str> {
    let filled = |text: Option<&'s str>| text.map(str::trim).filter(|text| !text.is_empty());
    let after =
        |name: &'s str| names.iter().find_map(|wanted| name.strip_prefix(wanted)?.strip_prefix([',', '，', '、']));
    let named = || page.elements.iter().filter(|element| element.name().is_some_and(|name| names.contains(&name)));
    let to_the_right = |name: &Element| {
        let follows = |other: &&Element| other.bounds.x >= name.bounds.right() && other.bounds.shares_row(name.bounds);
        page.elements.iter().filter(follows).find_map(|other| match other.role {
            Role::Text => filled(other.name()),
            _ => filled(other.value.as_deref()),
        })
    };
    named()
        .find_map(|element| filled(element.value.as_deref()))
        .or_else(|| named().find_map(to_the_right))
        .or_else(|| page.elements.iter().find_map(|element| filled(after(element.name()?))))
}

/// A network's page has its name as the title.
fn title(page: &Screen) -> Option<String> {
    let bar = page.elements.iter().position(|element| element.role == Role::NavigationBar)?;
    let is_title = |(index, element): &(usize, &Element)| {
        matches!(element.role, Role::Text | Role::Heading) && page.is_inside(*index, bar)
    };
    let shown = || page.elements.iter().enumerate().find(is_title)?.1.name().map(str::to_owned);
    page.elements[bar].identifier.clone().or_else(shown)
}
