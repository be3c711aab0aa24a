//! A webhook's receiver on loopback, whose answers a test scripts.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;

use super::mocks::{Link, Tls, read_head, serve};
use super::wait_for;

#[derive(Clone)]
pub struct Post {
    pub head: String,
    pub body: Vec<u8>,
    pub at: Instant,
    pub is_accepted: bool,
}

impl Post {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

/// It gets a post and the number of those accepted so far. It returns a status with any further header lines, or `None`
/// to hang up.
type Script = Arc<dyn Fn(&Post, usize) -> Option<String> + Send + Sync>;

pub struct Receiver {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    pub fn start(tls: Tls, script: impl Fn(&Post, usize) -> Option<String> + Send + Sync + 'static) -> Self {
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Arc::new(script)));
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let (current_script, all_posts) = (script.clone(), posts.clone());
        let port = serve(tls, move |link: &mut dyn Link| {
            loop {
                let mut post =
                    Post { head: read_head(link)?, body: Vec::new(), at: Instant::now(), is_accepted: false };
                post.body = vec![0; post.header("content-length").map_or(0, |length| length.parse().unwrap())];
                link.read_exact(&mut post.body)?;
                let accepted = all_posts.lock().iter().filter(|post| post.is_accepted).count();
                let script = current_script.lock().clone();
                let answer = script(&post, accepted);
                post.is_accepted = answer.as_ref().is_some_and(|answer| answer.starts_with('2'));
                all_posts.lock().push(post);
                let Some(answer) = answer else { return Ok(()) };
                link.write_all(format!("HTTP/1.1 {answer}\r\nContent-Length: 0\r\n\r\n").as_bytes())?;
            }
        });
        Self { port, script, posts }
    }

    pub fn accepting() -> Self {
        Self::start(None, |_, _| Some("200 OK".into()))
    }

    /// It goes down once it has accepted that many.
    pub fn failing_after(count: usize) -> Self {
        Self::start(None, move |_, accepted| (accepted < count).then(|| "200 OK".into()))
    }

    pub fn accept_all(&self) {
        self.answer_all(Some("200 OK"));
    }

    /// With `None` it hangs up.
    pub fn answer_all(&self, status: Option<&'static str>) {
        *self.script.lock() = Arc::new(move |_, _| status.map(String::from));
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/topic", self.port)
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().clone()
    }

    /// Returns the first `count` or more that it has accepted.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Post> {
        wait_for(&format!("{count} posts"), || {
            Some(self.posts().into_iter().filter(|post| post.is_accepted).collect::<Vec<_>>())
                .filter(|all| all.len() >= count)
        })
    }
}
