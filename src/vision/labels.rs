//! Names of classes.

use std::sync::Arc;

const COCO: &str = "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,\
    stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,\
    handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,\
    surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,\
    carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,\
    keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,\
    hair drier,toothbrush";
/// In COCO's own numbering, which goes to 90, these have no pictures.
const COCO_GAPS: [usize; 11] = [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83];
const BACKGROUND_NAMES: [&str; 7] = ["", "background", "bg", "???", "unlabeled", "unlabelled", "n/a"];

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
        let gaps: &[usize] = match classes {
            80 => &[],
            81 => &[0],
            91 => &COCO_GAPS,
            _ => return None,
        };
        let mut names = COCO.split(',');
        Some((0..classes).map(|id| if gaps.contains(&id) { "" } else { names.next().unwrap_or("") }).collect())
    }

    /// The same names, for a model whose class 0 is the background.
    pub fn after_background(&self) -> Self {
        std::iter::once("").chain(self.names()).collect()
    }

    /// These 80 names at COCO's own ids.
    pub fn with_cocos_gaps(&self) -> Self {
        let mut names = self.names();
        (0..91).map(|id| if COCO_GAPS.contains(&id) { "" } else { names.next().unwrap_or("") }).collect()
    }

    pub fn starts_with_background(&self) -> bool {
        let is_background = |name: &str| BACKGROUND_NAMES.contains(&name.to_lowercase().trim_matches('_'));
        self.names().next().is_some_and(is_background)
    }

    pub fn starts_like_coco(&self) -> bool {
        self.names().take(3).collect::<Vec<_>>().windows(2).any(|pair| pair == ["person", "bicycle"])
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
    fn coco_in_its_three_numberings() {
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
    }
}
