//! HTTP for one page and its questions: a GET to a connection, parsed by `httparse`.
//!
//! A server crate would bring a runtime or a thread pool into every build, for two read-only routes.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::calculator::Calculator;

/// Browsers send the cookies of every other server on localhost, so a head can be long.
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 100;
/// A browser opens six at most.
const MAX_CONNECTIONS: usize = 64;
/// Browsers open connections in advance, and may never use them.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

pub(super) struct Response {
    pub status: &'static str,
    content_type: &'static str,
    pub body: String,
}

pub(super) fn serve(listener: &TcpListener, calculator: &Calculator) {
    let open = &AtomicUsize::new(0);
    thread::scope(|scope| {
        for stream in listener.incoming() {
            let Some(stream) =
                stream.ok().filter(|_| open.load(Ordering::SeqCst) < MAX_CONNECTIONS)
            else {
                thread::sleep(PAUSE_AFTER_FAILURE);
                continue;
            };
            open.fetch_add(1, Ordering::SeqCst);
            let started = thread::Builder::new().spawn_scoped(scope, move || {
                // A client that has gone needs no answer.
                let _ = exchange(stream, calculator);
                open.fetch_sub(1, Ordering::SeqCst);
            });
            if started.is_err() {
                open.fetch_sub(1, Ordering::SeqCst);
            }
        }
    });
}

fn exchange(mut stream: TcpStream, calculator: &Calculator) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let (mut head, mut piece) = (Vec::new(), [0; 4096]);
    let Response { status, content_type, body } = loop {
        match stream.read(&mut piece)? {
            0 => return Ok(()),
            length => head.extend(&piece[..length]),
        }
        if let Some(response) = respond(&head, calculator) {
            break response;
        }
    };
    let message = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}; charset=utf-8\r\n\
         Content-Length: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
         X-Frame-Options: DENY\r\nAllow: GET\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(message.as_bytes())
}

/// `None` while the head is incomplete.
pub(super) fn respond(head: &[u8], calculator: &Calculator) -> Option<Response> {
    let refusal = |status| Response { status, content_type: "text/plain", body: status.into() };
    let found = |content_type, body| Response { status: "200 OK", content_type, body };
    if head.len() > MAX_HEAD_BYTES {
        return Some(refusal("431 Request Header Fields Too Large"));
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return None,
        Err(_) => return Some(refusal("400 Bad Request")),
    }
    let mut hosts = request.headers.iter().filter(|one| one.name.eq_ignore_ascii_case("host"));
    if !hosts.next().is_some_and(|host| is_loopback(host.value)) || hosts.next().is_some() {
        return Some(refusal("403 Forbidden"));
    }
    if request.method != Some("GET") {
        return Some(refusal("405 Method Not Allowed"));
    }
    let target = request.path.unwrap_or_default();
    Some(match target.split_once('?').unwrap_or((target, "")) {
        ("/", _) => found("text/html", calculator.page()),
        // A setting that the library refuses is an answer too, which the page shows.
        ("/answer", query) => {
            let answer = calculator.answer(query);
            let answer = answer.unwrap_or_else(|error| json!({ "error": error.to_string() }));
            found("application/json", answer.to_string())
        }
        _ => refusal("404 Not Found"),
    })
}

/// Another site can point its own name at 127.0.0.1, but not change the name that is sent. The
/// port may be any, since an SSH tunnel from a board has its own.
fn is_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    matches!(with_port.map_or(&*host, |(name, _)| name), "127.0.0.1" | "localhost" | "[::1]")
}
