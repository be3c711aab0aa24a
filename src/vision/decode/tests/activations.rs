//! A classifier and a text recogniser have one activation, whatever a single result looks like.

use super::*;

/// A model whose graph is unknown, as in a ready engine, after it has given these values for the probe inputs.
fn probed(
    settings: &DecodeSettings,
    shape: &[usize],
    probes: &[&[f32]],
) -> impl FnMut(&[f32]) -> Result<Findings> + use<> {
    let probes: Vec<Vec<Tensor>> = probes.iter().map(|values| vec![tensor("out", shape, values)]).collect();
    let mut decoder = Decoder::new(settings, &Hints::default(), INPUT, &infos(&probes[0])).unwrap();
    decoder.choose_activation(&probes);
    let sampling = sampling_for(&mut decoder, [SIDE; 2]);
    let shape = shape.to_vec();
    move |values| decoder.decode(&[tensor("out", &shape, values)], &sampling)
}

fn cat_or_dog() -> DecodeSettings {
    labelled(&["cat", "dog"], DecodeSettings::default())
}

#[test]
fn one_logit_gets_a_sigmoid_also_where_it_looks_like_a_probability() {
    let mut decode = probed(&cat_or_dog(), &[1, 1], &[&[0.3], &[f32::NAN], &[-7.0]]);
    for (logit, best) in [(0.3, "dog (0.57)"), (-2.0, "cat (0.88)"), (0.3, "dog (0.57)")] {
        assert_eq!(decode(&[logit]).unwrap().summary(), best);
    }
}

#[test]
fn one_probability_never_gets_a_sigmoid() {
    let mut decode = probed(&cat_or_dog(), &[1, 1], &[&[0.3], &[f32::NAN], &[0.999], &[0.0]]);
    assert_eq!(decode(&[0.3]).unwrap().summary(), "cat (0.70)");
    assert_mentions(&decode(&[1.02]).unwrap_err().to_string(), &["a score is 1.02"]);
    assert_eq!(decode(&[1.0005]).unwrap().summary(), "dog (1.00)");
    assert_eq!(decode(&[0.3]).unwrap().summary(), "cat (0.70)");
}

#[test]
fn logits_that_happen_to_add_up_to_one_get_their_softmax() {
    let mut of_logits = probed(&cat_or_dog(), &[1, 2], &[&[0.9, 0.1], &[12.0, -3.0]]);
    assert_eq!(of_logits(&[0.9, 0.1]).unwrap().summary(), "cat (0.69)");
    let mut of_softmax = probed(&cat_or_dog(), &[1, 2], &[&[0.9, 0.1], &[0.0, 1.0]]);
    assert_eq!(of_softmax(&[0.9, 0.1]).unwrap().summary(), "cat (0.90)");
    let mut of_sigmoids = probed(&cat_or_dog(), &[1, 2], &[&[0.9, 0.8], &[0.0, 0.1]]);
    assert_eq!(of_sigmoids(&[0.9, 0.7]).unwrap().summary(), "cat (0.90)");
}

#[test]
fn a_model_that_was_not_probed_keeps_the_activation_of_its_first_result() {
    let outputs = |value: f32| [tensor("out", &[1, 1], &[value])];
    let mut decoder = Decoder::new(&cat_or_dog(), &Hints::default(), INPUT, &infos(&outputs(0.0))).unwrap();
    let sampling = sampling_for(&mut decoder, [SIDE; 2]);
    assert!(decoder.decode(&outputs(f32::NAN), &sampling).is_err());
    decoder.decode(&outputs(3.0), &sampling).unwrap();
    assert_eq!(decoder.decode(&outputs(0.3), &sampling).unwrap().summary(), "dog (0.57)");
}

#[test]
fn text_has_one_activation_too() {
    let settings = labelled(&["AB"], named("text"));
    let score = |findings: Result<Findings>| match findings.unwrap() {
        Findings::Text { text, score } => format!("{text} {score:.2}"),
        other => panic!("{other:?}"),
    };
    let mut of_logits = probed(&settings, &[1, 2, 2], &[&[4.0, -1.0, 0.0, 2.0]]);
    assert_eq!(score(of_logits(&[0.9, 0.1, 0.1, 0.9])), "AB 0.69");
    let mut of_softmax = probed(&settings, &[1, 2, 2], &[&[0.6, 0.4, 0.3, 0.7], &[1.0, 0.0, 0.5, 0.5]]);
    assert_eq!(score(of_softmax(&[0.9, 0.1, 0.1, 0.9])), "AB 0.90");
    for impossible in [1.02, f32::NAN] {
        assert!(of_softmax(&[0.9, 0.1, impossible, 0.9]).is_err());
    }
    assert_eq!(score(of_softmax(&[0.9, 0.0, 0.1, 0.9])), "AB 0.90");
}
