//! Every text of a screen, so that none can go unmasked.

use tapproof_types::{ids::AppId, url_password};

use crate::{
    Crash, Download, Element, FailedRequest, Foreground, Request, RequestFailure, Screen, ScriptError, Work,
    dom::{Dom, DomNode},
    doubt::Doubt,
    is_write,
};

pub(super) struct Texts<'a> {
    /// What each element shows, its content first.
    pub by_element: Vec<Vec<&'a mut String>>,
    pub others: Vec<&'a mut String>,
}

impl<'a> Texts<'a> {
    /// No pattern here has `..`, so that a field cannot be added to a screen without a decision on masking it.
    pub(super) fn of(screen: &'a mut Screen) -> Self {
        let Screen {
            read: _,
            read_note,
            withheld: _,
            truncated: _,
            partial: _,
            error_page: _,
            address,
            url,
            clipboard,
            file_chooser: _,
            idle: _,
            downloads,
            app,
            size: _,
            elements,
            dom,
            keyboard: _,
            permission_prompt: _,
            settled: _,
            pending,
            failed_writes,
            failed_reads,
            errors,
            toasts,
            crashes,
            doubts,
            limitations,
            parser,
            obscured,
        } = screen;
        let mut others: Vec<&mut String> = [toasts, limitations, obscured].into_iter().flatten().collect();
        others.extend([read_note, parser, address, url, clipboard].into_iter().flatten());
        for Download { name, bytes: _, sha256: _, text } in downloads {
            others.extend(std::iter::once(name).chain(text));
        }
        // Policy and the judge know an app by its id, so only a password is taken out of that.
        let hide_password =
            |app: &mut AppId| *app = url_password::hide_passwords(app.as_str()).parse().unwrap_or(app.clone());
        if let Some(Foreground { app_id, activity }) = app {
            hide_password(app_id);
            others.extend(activity);
        }
        for Crash { app_id, hang: _, detail } in crashes {
            hide_password(app_id);
            others.push(detail);
        }
        let mut requests = Vec::new();
        for Work { name, kind: _, request, background: _, lingering: _ } in pending {
            others.push(name);
            requests.extend(request);
        }
        for FailedRequest { request, failure, own_site: _, page_left: _ } in
            failed_writes.iter_mut().chain(failed_reads)
        {
            requests.push(request);
            match failure {
                RequestFailure::Network(why) => others.push(why),
                RequestFailure::Status(_) | RequestFailure::Aborted => {}
            }
        }
        for Request { method, url, query } in requests {
            others.extend([url, query]);
            // A page can make up a method. GET and the like stay, or the judge would take them for writes.
            others.extend(Some(method).filter(|method| is_write(method)));
        }
        for ScriptError { message, source: _ } in errors {
            others.push(message);
        }
        for Doubt { kind: _, message, hint, area: _, step: _ } in doubts {
            others.extend([message, hint]);
        }
        if let Some(Dom { nodes, css, is_asleep: _ }) = dom {
            others.extend(css);
            for DomNode { parent: _, text, id, bounds: _, css: _, is_option: _, elements: _ } in nodes {
                others.extend(std::iter::once(text).chain(id));
            }
        }
        let mut by_element = Vec::with_capacity(elements.len());
        for element in elements {
            let Element {
                parent: _,
                role: _,
                text,
                continues: _,
                inline: _,
                text_source: _,
                label,
                caption,
                drawn_before: _,
                value,
                value_alias: _,
                options,
                unreachable: _,
                hint,
                identifier,
                bounds: _,
                visibility: _,
                touch: _,
                shielded: _,
                enabled: _,
                clickable: _,
                focused: _,
                selected: _,
                busy: _,
                checked: _,
                scroll: _,
                label_for: _,
                window: _,
                key,
                masked: _,
            } = element;
            by_element.push([value, text, label, caption, hint, identifier].into_iter().flatten().collect());
            others.extend(options);
            // An adapter may make its handle from a text. One that only counts is no app's text.
            others.extend(key.as_mut().filter(|key| key.contains(char::is_alphabetic)));
        }
        Self { by_element, others }
    }
}
