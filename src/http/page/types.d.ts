// What the appliance answers, as far as the page uses it.

type Point = [number, number];

interface Tally {
  in: number;
  out: number;
  occupancy?: number;
}

interface Place extends Tally {
  camera?: string;
  polygon?: Point[];
  current_occupancy?: number | null;
  from?: Point;
  to?: Point;
  labels: Record<string, Tally>;
  since: string | null;
  today: Today | null;
}

interface Stays {
  mean_stay_s: number | null;
  longest_stay_s: number | null;
}

interface Today extends Tally, Stays {
  /** The appliance's midnight, unless it knows nothing of the day's first part. */
  since: string;
}

interface Alert {
  /** It is null for an alert that has no end. */
  active: number | null;
  count: number;
  last: string | null;
}

interface Webhook {
  receiver: string;
  error: string | null;
  delivered: number;
  refused: number;
  waiting: number;
  dropped_events: number;
  dropped_oversized: number;
  dropped_snapshots: number;
  spool_error: string | null;
}

interface Short {
  cause: string;
  advice: string;
  fps: number;
}

/** A model on one of its cameras. */
interface Task {
  fps: number;
  target_fps: number | null;
  granted_fps: number | null;
  jitter_p99_ms: number | null;
  latency_p99_ms: number | null;
  missed: number;
  sees: string;
  counts: Record<string, number>;
  needed_fps?: number;
  /** This and the three after it are there only where time is lent. */
  max_fps?: number;
  busy?: "objects" | "change" | null;
  lent_fps?: number;
  gate_misses?: number;
  short?: Short;
}

/** A model for its clients. */
interface Serve {
  fps: number;
  target_fps: number | null;
  waiting: number;
  wait_p99_ms: number | null;
  answered: number;
  refused: Record<string, number>;
  last_refusal?: string;
  frigate?: { last_asked_s: number | null };
  short?: Short;
}

interface Model extends Task {
  state: string;
  error?: string;
  camera: string | null;
  serve?: Serve;
  cameras?: Record<string, Task>;
  on?: string;
  backend: string;
  precision?: string | null;
  precision_reason?: string;
  proof?: string;
  proof_reason?: string;
  slices: number;
  zones?: Record<string, Place>;
  lines?: Record<string, Place>;
}

interface Camera {
  state: string;
  fps: number;
  width: number | null;
  height: number | null;
  impaired: string | null;
  error?: string;
}

interface Status {
  device: string;
  boot: string;
  time: string;
  clock_unset?: boolean;
  uptime_s: number;
  policy: string;
  backend: { description: string; fallback_reason: string | null };
  board?: { name: string | null; jetpack: string | null; power_mode: string | null };
  throttled?: string;
  loading?: string;
  loading_s?: number;
  reloads: number;
  reload_error?: string;
  needs_restart?: string[];
  plan?: { fits: boolean; utilization: number; advice: string[]; suggested?: Record<string, { fps?: number }> };
  history: { error: string | null; dropped: number; dropped_snapshots: number; replaced: number } | null;
  alerts?: Record<string, Alert>;
  webhooks?: Record<string, Webhook>;
  totals_error: string | null;
  state_error: string | null;
  events_dropped: number;
  print_dropped: number | null;
  ram_used_mb: number | null;
  ram_total_mb: number | null;
  cpu_load_pct: (number | null)[] | null;
  gpu_load_pct: number | null;
  temps_c: Record<string, number>;
  power_mw: Record<string, number>;
  models: Record<string, Model>;
  cameras: Record<string, Camera>;
  memory: {
    models: Record<string, { total_mb: number }>;
    shared: { total_mb: number };
    process: { rss_mb: number; gpu_mb: number };
    unattributed_mb: number;
  };
  mqtt: {
    broker: string;
    connected: boolean;
    protocol: string | null;
    error: string | null;
    commands_error: string | null;
    waiting: number;
    spool_bytes: number;
    spool_limit_bytes: number;
    spool_error: string | null;
    dropped_results: number;
    dropped_events: number;
    dropped_oversized: number;
    dropped_snapshots: number;
  } | null;
}

interface Recent {
  names: string[];
  interval_s: number;
  /** For each moment and model, the rates on its slowest and on its fastest camera. */
  fps: ([number, number] | null)[][];
  /** A model, and how many milliseconds ago its turn started and ended. */
  turns: [number, number, number][];
}

/** What is known of a track beyond its box. */
interface TrackFacts {
  attributes?: Record<string, { value: string }>;
  /** In metres a second. */
  speed?: number;
}

interface Detection extends TrackFacts {
  label: string;
  track_id?: number;
  tentative?: boolean;
  box: [number, number, number, number];
  corners?: Point[];
  outlines?: Point[][];
  keypoints?: number[][];
}

/** Left, top, right and bottom, as shares of the picture. */
type Edges = [number, number, number, number];

/** What a model sees of a camera's picture. */
interface Tiling {
  region: Edges | null;
  tiles: Edges[];
  ignore: Point[][];
}

/** What the appliance makes of the points that were picked. */
interface Verdict {
  error?: string;
  /** A line or a zone has none, nor has a ground without its metres. */
  setting?: Setting | null;
}

/** Text for the configuration, and what the table that it belongs in has now. */
interface Setting {
  table: string;
  has_table: boolean;
  has_key: boolean;
  text: string;
}

/** Four points of the picture, and where they are on flat ground. */
interface Ground {
  picture: Point[];
  metres: Point[];
}

interface View {
  size: Point;
  age_s: number;
  /** The models that find boxes on this camera, whether or not they did in this picture. */
  detectors: string[];
  boxes: Record<string, Detection[]>;
  /** Of the models that have a region, tiles or ignored areas here. */
  tilings: Record<string, Tiling>;
  privacy: Point[][];
  /** The models whose boxes are blurred. */
  blur: string[];
  wholly_blurred: boolean;
  ground: Ground | null;
  jpeg: string;
}

interface PastEvent extends TrackFacts {
  id: number;
  event: string;
  time: string;
  model?: string;
  camera?: string;
  label?: string;
  track_id?: number;
  line?: string;
  zone?: string;
  direction?: string;
  duration_s?: number;
  box?: [number, number, number, number];
  /** The size of the frame that the box is in. */
  width?: number;
  height?: number;
  alert?: string;
  trigger?: string;
  /** Seconds, a count or metres a second, by the trigger. */
  value?: number;
  reason?: string;
  cause?: string;
  fps?: number;
  target_fps?: number | null;
  snapshot_url?: string;
  snapshot_error?: string;
  clock_unset?: boolean;
}

interface EventPage {
  events: PastEvent[];
  next: string | null;
  whole_since?: WholeSince;
}

/** Each is the time from which on none is missing, or null if none has gone. */
interface WholeSince {
  events: string | null;
  snapshots: string | null;
  sums: string | null;
}

interface Hour {
  start: string;
  labels: Record<string, number>;
  groups: Group[];
}

interface Group {
  event: string;
  label: string;
  direction?: string;
  count: number;
}

interface CountReport {
  time_zone: string | null;
  rows: ReportRow[];
  whole_since?: string;
}

interface ReportRow extends Tally, Stays {
  start: string;
  model: string;
  camera: string;
  zone?: string;
  line?: string;
  label: string;
}
