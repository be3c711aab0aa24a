//! Two networks on one camera, each at 10 FPS, for ten seconds:
//!
//!     cargo run --release --example two_networks -- /dev/video0 objects.onnx faces.onnx

use std::time::{Duration, Instant};

use tasuki::{Appliance, Message, Spec};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if tasuki::run_as_builder() {
        return Ok(());
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, large, small] = &arguments[..] else { return Err("give a camera and two model files".into()) };

    let spec = Spec::builder().camera("front", source).model("large", large, 10.0).model("small", small, 10.0);
    let appliance = Appliance::start(&spec.build()?)?;

    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(10) {
        match appliance.receive(Duration::from_secs(1))? {
            Some(Message::Result(result)) => {
                let labels: Vec<&str> = result.findings.detections().iter().map(|found| &*found.class.label).collect();
                println!("{} sees {labels:?} in frame {}", result.model, result.frame);
            }
            Some(Message::Event(event)) => eprintln!("{}", event.json),
            _ => {}
        }
    }
    Ok(appliance.stop()?)
}
