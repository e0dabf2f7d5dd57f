//! What holds of a page before a browser opens it. tests/pages has the rest.

use approx::assert_relative_eq;
use serde_json::{Value, json};

use super::*;
use crate::network::{Network, Setting};

/// As a browser finds them: up to the first end tag.
fn figures(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</").unwrap().0).unwrap()
}

#[test]
fn no_name_ends_the_figures_early() {
    let given = json!({ "name": "</script><!--<script>{script}\\u003c" });
    assert_eq!(figures(&document(&given, &[], false)), given);
}

#[test]
fn no_script_ends_its_element_early() {
    let html = Page::new().to_string().to_lowercase();
    assert_eq!((html.matches("</script").count(), html.matches("<!--").count()), (2, 0));
}

#[test]
fn a_datasheet_has_a_ridge_for_each_level_and_unit() {
    let step = Network::load("gpt2").unwrap().step(&Setting::new()).unwrap();
    let spec = Spec::named("a100-80gb").unwrap();
    let page = Page::new().step_on_spec(&step, &spec).step_on_spec(&step, &spec);
    let devices = &figures(&page.to_string())["devices"];
    assert_eq!(devices.as_array().unwrap().len(), 1);
    let levels = devices[0]["levels"].as_array().unwrap().iter().map(|level| &level["name"]);
    assert_eq!(Vec::from_iter(levels), ["shared", "l2", "dram"]);
    // 19.5 TFLOP/s over 19,000, 5,000 and 2,039 GB/s.
    for (level, ridge) in [1.026, 3.9, 9.564].into_iter().enumerate() {
        let found = devices[0]["units"][0]["ridges"][level].as_f64().unwrap();
        assert_relative_eq!(found, ridge, max_relative = 1e-3);
    }
}
