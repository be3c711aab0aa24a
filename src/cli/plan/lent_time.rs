//! What `plan` says of the models that have a `max_fps`.

use crate::cli::comparison::ModelFigures;
use crate::cli::terminal::table;

/// Returns `None` if no model has one.
pub fn to_text(models: &[ModelFigures]) -> Option<String> {
    let mut rows = Vec::new();
    let mut gets_nothing = Vec::new();
    for model in models {
        let Some((rates, promised)) = model.busy_rates.zip(model.target_fps) else { continue };
        let [one_busy, all_busy] = [rates.one_busy_fps, rates.all_busy_fps].map(|fps| format!("{fps:.2}"));
        rows.push(vec![model.title(), promised.to_string(), rates.max_fps.to_string(), one_busy, all_busy]);
        if rates.one_busy_fps < 1.02 * promised
            && rates.max_fps > 1.02 * promised
            && !gets_nothing.contains(&&model.name)
        {
            gets_nothing.push(&model.name);
        }
    }
    if rows.is_empty() {
        return None;
    }
    let headings = ["model", ">promised", ">max_fps", ">FPS if only it is busy", ">FPS if all are busy"];
    let mut text = format!("The rates above are for quiet cameras. With lent time:\n\n{}", table(&headings, &rows));
    for name in gets_nothing {
        text += &format!(
            "\nOn some camera, {name} is lent nothing: that camera has no further frames, the device is full, or the \
             model's turns fit between no others. A faster camera, lower rates or more `slices` make room."
        );
    }
    Some(text)
}
