//! One peer's objects for the length of one read: from its cache's listing where that is whole, else one by one.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tapproof_types::geometry::Rect;
use zbus::zvariant::OwnedObjectPath;

use super::when;
use crate::linux::{
    atspi::{ACCESSIBLE, Bus, COMPONENT, Fault, Object, object},
    meaning::Item,
};

pub(super) struct Source<'a> {
    pub bus: &'a Bus,
    pub is_gtk4: bool,
    /// The toolkit makes the listing when it is asked, but only of the objects that it has happened to create.
    listed: HashMap<OwnedObjectPath, Item>,
    families: HashMap<OwnedObjectPath, Vec<(i32, OwnedObjectPath)>>,
    /// Each reason why part of the tree is missing.
    cuts: Mutex<BTreeSet<String>>,
}

impl<'a> Source<'a> {
    pub(super) async fn open(bus: &'a Bus, root: &Object) -> Result<Self, Fault> {
        let cache = object(&root.0, "/org/a11y/atspi/cache")?;
        let about = |name| when(true, bus.property::<String>(root, "org.a11y.atspi.Application", name));
        let items = when(true, bus.call::<Vec<Item>>(&cache, "org.a11y.atspi.Cache", "GetItems", &()));
        let (items, toolkit, version) = tokio::try_join!(items, about("ToolkitName"), about("Version"))?;
        let is_gtk4 = toolkit.is_some_and(|name| name.eq_ignore_ascii_case("gtk"))
            && version.is_some_and(|version| version.starts_with("4."));
        let mut source =
            Self { bus, is_gtk4, listed: HashMap::new(), families: HashMap::new(), cuts: Mutex::default() };
        // GTK 4.8 lists a stack's pages, which are not among its children and do not say which of them shows.
        for item in items.into_iter().flatten().filter(|item| !(is_gtk4 && item.name == "GtkStackPage")) {
            source.families.entry(item.parent.1.clone()).or_default().push((item.index, item.object.1.clone()));
            source.listed.insert(item.object.1.clone(), item);
        }
        source.families.values_mut().for_each(|family| family.sort_unstable_by_key(|(index, _)| *index));
        Ok(source)
    }

    /// The app's windows.
    pub(super) async fn tops(&self, root: &Object) -> Result<Vec<Item>, Fault> {
        self.items(self.bus.call(root, ACCESSIBLE, "GetChildren", &()).await?).await
    }

    pub(super) async fn children(&self, parent: &Item) -> Result<Vec<Item>, Fault> {
        let family = self.families.get(&parent.object.1).filter(|_| self.listed(&parent.object).is_some());
        let family = family.map_or(&[][..], Vec::as_slice);
        if parent.children == 0 {
            return Ok(Vec::new());
        }
        if family.iter().map(|(index, _)| *index).eq(0..parent.children) && parent.children > 0 {
            return Ok(family.iter().filter_map(|(_, path)| self.listed.get(path)).cloned().collect());
        }
        // A spreadsheet has millions, and would make every one of them to answer.
        let count = match parent.children {
            ..0 => self.bus.property(&parent.object, ACCESSIBLE, "ChildCount").await?,
            count => count,
        };
        if count <= MOST_CHILDREN {
            return self.items(self.bus.call(&parent.object, ACCESSIBLE, "GetChildren", &()).await?).await;
        }
        self.cut(format!("an element has over {MOST_CHILDREN} children"));
        let child = async |index: i32| self.bus.call(&parent.object, ACCESSIBLE, "GetChildAtIndex", &index).await;
        self.items(try_join_all((0..MOST_CHILDREN).map(child)).await?).await
    }

    async fn items(&self, objects: Vec<Object>) -> Result<Vec<Item>, Fault> {
        let read = |object| async move { self.unless_gone(self.item(object).await) };
        let real = objects.into_iter().filter(|(_, path)| path.as_str() != "/org/a11y/atspi/null");
        Ok(try_join_all(real.map(read).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }

    fn listed(&self, object: &Object) -> Option<&Item> {
        self.listed.get(&object.1).filter(|item| item.object.0 == object.0)
    }

    async fn item(&self, object: Object) -> Result<Item, Fault> {
        if let Some(item) = self.listed(&object) {
            return Ok(item.clone());
        }
        let bus = self.bus;
        let (name, description, children, role, states, interfaces) = tokio::try_join!(
            bus.property(&object, ACCESSIBLE, "Name"),
            bus.property(&object, ACCESSIBLE, "Description"),
            bus.property(&object, ACCESSIBLE, "ChildCount"),
            bus.call(&object, ACCESSIBLE, "GetRole", &()),
            bus.call(&object, ACCESSIBLE, "GetState", &()),
            bus.call(&object, ACCESSIBLE, "GetInterfaces", &()),
        )?;
        let (_application, parent) = (object.clone(), object.clone());
        Ok(Item { object, _application, parent, index: -1, children, interfaces, name, role, description, states })
    }

    /// In the toolkit's units: from the screen's corner, or with GTK 4 from the window's.
    pub(super) async fn extents(&self, item: &Item) -> Result<Rect, Fault> {
        if !item.has(COMPONENT) {
            return Ok(Rect::default());
        }
        let (x, y, width, height) =
            self.bus.call(&item.object, COMPONENT, "GetExtents", &u32::from(self.is_gtk4)).await?;
        Ok(Rect::new(x, y, width, height))
    }

    /// An object may go while it is being read, and the tree then has a gap.
    pub(super) fn unless_gone<T>(&self, outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
        match outcome {
            Err(Fault::Refused(error)) => {
                tracing::debug!(%error, "an accessible object was left out");
                self.cut("part of it went away while it was being read".to_owned());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub(super) fn cut(&self, why: String) {
        self.cuts.lock().insert(why);
    }

    pub(super) fn into_cuts(self) -> BTreeSet<String> {
        self.cuts.into_inner()
    }
}

const MOST_CHILDREN: i32 = 2_000;
