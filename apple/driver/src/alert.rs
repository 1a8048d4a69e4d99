//! A system alert, and what its buttons mean. They have no ids and no fixed order, so only known labels are trusted.

use tapproof_driver::Undelivered;
use tapproof_plan::Answer;
use tapproof_screen::{
    Role, Screen, Visibility,
    text::{fold_case, quote},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Alert {
    buttons: Vec<(String, Point)>,
}

impl Alert {
    /// Reads the alert at this place, and says in the screen whether it asks for a permission.
    pub(crate) fn note(screen: &mut Screen, place: usize) -> Self {
        let inside = (place + 1..screen.elements.len()).take_while(|&index| screen.is_inside(index, place));
        let buttons = inside.map(|index| &screen.elements[index]);
        let buttons = buttons.filter(|it| it.role == Role::Button && it.visibility == Visibility::Visible);
        let buttons = buttons.filter_map(|it| Some((it.name()?.to_owned(), it.bounds.centre()))).collect();
        let alert = Self { buttons };
        screen.permission_prompt = alert.find(DENY).is_some();
        if !screen.permission_prompt {
            let listed = alert.listed();
            screen.limitations.push(format!("`system_dialog` does not know a system alert with {listed}; tap one"));
        }
        alert
    }

    /// Where to tap, on the alert of the last read if there was one.
    pub(crate) fn answer(alert: Option<Self>, answer: Answer) -> Result<Point, Undelivered> {
        let gone = || Undelivered::refused(Code::StaleObservation, "no permission prompt is open");
        let alert = alert.ok_or_else(gone)?;
        let button = alert.find(DENY).and_then(|deny| match answer {
            Answer::Allow => alert.find(ALLOW),
            Answer::Deny => Some(deny),
        });
        button.ok_or_else(|| {
            let message = format!("the system alert has {}, and none is known to {answer} it", alert.listed());
            Undelivered::NotSent(Error::new(Code::ActionFailed, message).hint("tap the button by its text"))
        })
    }

    /// The button that agrees, if it asks whether to open a link in an app.
    pub(crate) fn opens_link(&self) -> Option<Point> {
        self.find(OPEN).filter(|_| self.buttons.len() == 2)
    }

    /// The button with the first of these labels that any has.
    fn find(&self, labels: &str) -> Option<Point> {
        let has = |label: String| self.buttons.iter().find(|(own, _)| fold_case(own) == label);
        labels.split('|').map(fold_case).find_map(has).map(|&(_, point)| point)
    }

    fn listed(&self) -> String {
        format!("the buttons {}", Vec::from_iter(self.buttons.iter().map(|(label, _)| quote(label))).join(", "))
    }
}

// In English, German, French, Spanish, Italian, Portuguese, Dutch, Russian, Japanese, Korean and Chinese.
const ALLOW: &str = "Allow While Using App|Allow Full Access|Allow Access to All Photos|Allow|Allow Paste|\
    Beim Verwenden der App erlauben|Vollen Zugriff erlauben|Erlauben|\
    Autoriser lorsque l'app est active|Autoriser l'accès complet|Autoriser|\
    Permitir al usar la app|Permitir al usarse la app|Permitir acceso total|Permitir Durante o Uso do App|Permitir|\
    Consenti quando utilizzi l'app|Consenti|Bij gebruik van app|Sta toe|При использовании|Разрешить|\
    アプリの使用中は許可|Appの使用中は許可|フルアクセスを許可|許可|앱을 사용하는 동안 허용|허용|\
    使用App时允许|允许完全访问|允许|使用App期間允許|允許|好|OK";
const DENY: &str = "Don't Allow|Don't Allow Paste|Ask App Not to Track|Nicht erlauben|Ne pas autoriser|Refuser|\
    No permitir|Non consentire|Não Permitir|Sta niet toe|Не разрешать|Запретить|許可しない|허용 안 함|不允许|不允許";
const OPEN: &str = "Open|Öffnen|Ouvrir|Abrir|Apri|Открыть|開く|열기|打开|打開";
