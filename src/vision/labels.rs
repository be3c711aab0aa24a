//! Names of classes.

use std::sync::Arc;

const COCO: &str = "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,\
    stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,\
    handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,\
    surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,\
    carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,\
    keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,\
    hair drier,toothbrush";
const COCO_CLASSES: usize = 80;
/// In COCO's own numbering, which goes to 90, these have no pictures.
const COCO_GAPS: [usize; 10] = [12, 26, 29, 30, 45, 66, 68, 69, 71, 83];
const BACKGROUND_NAMES: [&str; 7] = ["", "background", "bg", "???", "unlabeled", "unlabelled", "n/a"];

/// One of the ways in which models number COCO's 80 classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CocoNumbering {
    /// The id of the person, which is 0 or 1.
    pub first: usize,
    /// Ids are left out where COCO's own numbering has classes with no pictures.
    pub has_gaps: bool,
}

impl CocoNumbering {
    pub const PLAIN: Self = Self { first: 0, has_gaps: false };
    pub const OWN: Self = Self { first: 1, has_gaps: true };
    pub const ALL: [Self; 4] =
        [Self::PLAIN, Self::OWN, Self { first: 1, has_gaps: false }, Self { first: 0, has_gaps: true }];

    fn ids(self) -> impl Iterator<Item = usize> {
        let own_ids = (1..).filter(move |id| !(self.has_gaps && COCO_GAPS.contains(id)));
        own_ids.take(COCO_CLASSES).map(move |id| id - 1 + self.first)
    }

    /// The id of a class, which is given by its place among the 80.
    pub fn id_of(self, class: usize) -> usize {
        self.ids().nth(class).unwrap_or(usize::MAX)
    }

    /// The place among the 80 of the class with that id.
    pub fn class_of(self, id: usize) -> Option<usize> {
        self.ids().position(|own| own == id)
    }

    fn arrange<'a>(self, names: impl Iterator<Item = &'a str>) -> Labels {
        let mut by_id = Vec::new();
        for (id, name) in self.ids().zip(names) {
            by_id.resize(id, "");
            by_id.push(name);
        }
        by_id.into_iter().collect()
    }

    pub fn labels(self) -> Labels {
        self.arrange(COCO.split(','))
    }
}

/// By class id. An empty name is a gap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Vec<Arc<str>>);

impl<S: AsRef<str>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(|name| name.as_ref().into()).collect())
    }
}

impl Labels {
    /// COCO's names, if `classes` is one of the counts in which it is used.
    pub fn coco(classes: usize) -> Option<Self> {
        let usual = [CocoNumbering::PLAIN, CocoNumbering { first: 1, has_gaps: false }, CocoNumbering::OWN];
        usual.into_iter().map(CocoNumbering::labels).find(|labels| labels.count() == classes)
    }

    /// How they are numbered, if they are COCO's in any spelling. Some lists go on to an unused 91st class.
    pub fn coco_numbering(&self) -> Option<CocoNumbering> {
        let first = self.names().take(2).position(|name| name == "person")?;
        let has_gaps = match self.count() - first {
            COCO_CLASSES => false,
            90 | 91 => true,
            _ => return None,
        };
        let numbering = CocoNumbering { first, has_gaps };
        // The last class shows that the gaps are there, and not ten classes of the user's own behind COCO's.
        let has = |class: usize, name: &str| self.names().nth(numbering.id_of(class)) == Some(name);
        (has(1, "bicycle") && has(COCO_CLASSES - 1, "toothbrush")).then_some(numbering)
    }

    /// COCO's labels, as these spell them, in another numbering. `None` for any other labels.
    pub fn renumbered(&self, to: CocoNumbering) -> Option<Self> {
        let from = self.coco_numbering()?;
        Some(if from == to { self.clone() } else { to.arrange(from.ids().map(|id| &*self.0[id])) })
    }

    /// The same names, for a model whose class 0 is the background.
    pub fn after_background(&self) -> Self {
        std::iter::once("").chain(self.names()).collect()
    }

    pub fn starts_with_background(&self) -> bool {
        let is_background = |name: &str| BACKGROUND_NAMES.contains(&name.to_lowercase().trim_matches('_'));
        self.names().next().is_some_and(is_background)
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        other.count() <= self.count() && self.names().zip(other.names()).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    pub fn has(&self, id: usize) -> bool {
        self.0.get(id).is_some_and(|name| !name.is_empty())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }

    /// A class with no name goes by its number.
    pub fn name(&self, id: usize) -> Arc<str> {
        self.0.get(id).filter(|name| !name.is_empty()).cloned().unwrap_or_else(|| id.to_string().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coco_in_its_four_numberings() {
        for (classes, id, name) in [
            (80, 0, "person"),
            (80, 79, "toothbrush"),
            (81, 1, "person"),
            (91, 47, "cup"),
            (91, 90, "toothbrush"),
            (91, 12, "12"),
        ] {
            assert_eq!(&*Labels::coco(classes).unwrap().name(id), name);
        }
        assert_eq!(Labels::coco(2), None);
        let with_ten_more: Labels = COCO.split(',').chain(["mine"; 10]).collect();
        assert_eq!(with_ten_more.coco_numbering(), None);
        for from in CocoNumbering::ALL {
            for to in CocoNumbering::ALL {
                assert_eq!(from.labels().renumbered(to), Some(to.labels()));
            }
            assert_eq!(from.class_of(from.id_of(74)), Some(74));
        }
    }
}
