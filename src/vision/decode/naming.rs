//! Which labels go with a model's classes, and which of those the user wants.

use super::description::Background;
use super::family::{Conventions, Family, Form};
use super::settings::{ClassChoice, CocoTest, DecodeSettings, Hints};
use crate::error::{Result, refuse};
use crate::util::spelling::hint;
use crate::vision::findings::Class;
use crate::vision::{CocoNumbering, Labels};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Naming {
    pub labels: Labels,
    /// Where the labels come from, in words.
    pub origin: &'static str,
    /// `None` where the outputs do not show it.
    classes: Option<usize>,
    /// Class ids in ascending order. `None` lets every class through.
    pub wanted: Option<Vec<usize>>,
}

impl Naming {
    pub fn new(
        family: &Family,
        conventions: &Conventions,
        classes: Option<usize>,
        settings: &DecodeSettings,
        hints: &Hints,
    ) -> Result<Self> {
        let numbered =
            |labels, own| numbered_like_the_model(labels, family, conventions, classes, own, hints.coco_test);
        let (labels, origin) = match (&settings.labels, &hints.labels) {
            (Some(given), own) => (numbered(given, own.as_ref())?, "`labels`"),
            // RF-DETR's file names the slots that are in use, by their ids.
            (None, Some(own)) if conventions.every_class && Some(own.count()) <= classes => {
                (own.clone(), "the file's metadata")
            }
            (None, Some(own)) => (numbered(own, None)?, "the file's metadata"),
            (None, None) => usual_labels(family, conventions, classes, hints.coco_test),
        };
        let mut naming = Self { labels, origin, classes, wanted: None };
        naming.wanted = settings.classes.as_deref().map(|choices| naming.class_ids(choices)).transpose()?;
        Ok(naming)
    }

    pub fn is_wanted(&self, class: usize) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.binary_search(&class).is_ok())
    }

    /// Rounding can take a score a little beyond 1, which is not published.
    pub fn class(&self, class_id: usize, score: f32) -> Class {
        Class { label: self.labels.name(class_id), class_id, score: score.min(1.0) }
    }

    /// The ids of those classes, in ascending order.
    pub fn class_ids(&self, choices: &[ClassChoice]) -> Result<Vec<usize>> {
        let mut ids = Vec::new();
        for choice in choices {
            match (choice, self.classes) {
                (ClassChoice::Id(id), Some(classes)) if *id >= classes => {
                    refuse!("`classes` has the id {id}, but the model's ids go from 0 to {}", classes - 1)
                }
                (ClassChoice::Id(id), _) => ids.push(*id),
                (ClassChoice::Label(label), _) => ids.extend(self.ids_of(label)?),
            }
        }
        ids.sort_unstable();
        Ok(ids)
    }

    fn ids_of(&self, label: &str) -> Result<Vec<usize>> {
        let matches = |(_, name): &(usize, &str)| name.to_lowercase() == label.to_lowercase();
        let ids: Vec<usize> = self.labels.names().enumerate().filter(matches).map(|(id, _)| id).collect();
        if !ids.is_empty() {
            return Ok(ids);
        }
        if self.labels.names().all(str::is_empty) {
            refuse!(
                "`classes` has {label:?}, but the model has no labels. Set `labels` to its own, or to \"coco\" if it is trained on COCO's classes, or give ids"
            );
        }
        refuse!("`classes` has {label:?}, which is not one of the model's labels. {}", hint(label, self.labels.names()))
    }
}

/// How the family's models number COCO's classes, where they give a column of ids.
pub fn usual_coco_numbering(family: &Family, conventions: &Conventions) -> CocoNumbering {
    CocoNumbering {
        first: usize::from(conventions.counts_from_one),
        has_gaps: conventions.counts_from_one || family.keeps_coco_gaps,
    }
}

/// With their origin, in words.
fn usual_labels(
    family: &Family,
    conventions: &Conventions,
    classes: Option<usize>,
    coco_test: CocoTest,
) -> (Labels, &'static str) {
    match (classes, coco_test) {
        _ if family.form == Form::Classes => (Labels::default(), "none"),
        (Some(classes), _) if classes == family.labels.len() => (family.labels.iter().collect(), "the family's"),
        (Some(classes), _) => (Labels::coco(classes).unwrap_or_default(), "COCO's, by their number"),
        (None, CocoTest::Passed(numbering)) => (numbering.labels(), "COCO's, since it finds such objects"),
        (None, CocoTest::NotRun) => (usual_coco_numbering(family, conventions).labels(), "assumed until it is run"),
        (None, CocoTest::Failed) => (Labels::default(), "none"),
    }
}

/// Label files count from 0 or from 1, whatever the model does. `own` are the labels in the model's file.
fn numbered_like_the_model(
    given: &Labels,
    family: &Family,
    conventions: &Conventions,
    classes: Option<usize>,
    own: Option<&Labels>,
    coco_test: CocoTest,
) -> Result<Labels> {
    let count = given.count();
    let has_background = conventions.background == Background::First;
    let expected = classes.or(own.map(Labels::count));
    let usual_numbering = usual_coco_numbering(family, conventions);
    let coco_numbering = match (classes, own, coco_test) {
        (Some(classes), ..) => Labels::coco(classes).and_then(|labels| labels.coco_numbering()),
        (None, None, CocoTest::Passed(numbering)) => Some(numbering),
        (None, None, _) if count == 80 => Some(usual_numbering),
        _ => None,
    };
    // An objectness looks like an 81st class, and labels are what tells the two apart.
    let may_renumber = |numbering: &CocoNumbering| classes.is_none() || numbering.has_gaps;
    if let Some(renumbered) = coco_numbering.filter(may_renumber).and_then(|numbering| given.renumbered(numbering)) {
        return Ok(renumbered);
    }
    Ok(match (expected, own) {
        (None, _) if conventions.counts_from_one && !given.starts_with_background() => given.after_background(),
        (None, _) => given.clone(),
        (Some(expected), _) if count == expected => given.clone(),
        (Some(expected), _) if has_background && count + 1 == expected => given.after_background(),
        (Some(expected), _) if count == expected + 1 && given.starts_with_background() => {
            given.names().skip(1).collect()
        }
        (Some(expected), _) if conventions.every_class && count + 1 == expected => match own {
            Some(own) if own.starts_with_background() => given.after_background(),
            Some(_) => given.clone(),
            None => refuse!(
                "there are {count} labels for {expected} scores, and the file does not say which score has none. In the model's `output` table, set background = \"first\" if its classes count from 1, as they do up to RF-DETR 1.4, or background = \"last\" if they count from 0"
            ),
        },
        // The first few of the model's own labels name nothing wrongly.
        (Some(_), Some(own)) if classes.is_none() && own.starts_with(given) => given.clone(),
        (Some(expected), _) if classes.is_none() => refuse!(
            "there are {count} labels, but the model's file names {expected} classes. Remove `labels`, or set it to the model's own"
        ),
        (Some(expected), _) => refuse!(
            "there are {count} labels, but the {} decoder finds {expected} classes in the output. Set `labels` to the model's own, or choose another decoder",
            family.name
        ),
    })
}
