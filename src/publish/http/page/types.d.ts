// What the appliance answers, as far as the page uses it.

type Point = [number, number];

interface Place {
  polygon?: Point[];
  from?: Point;
  to?: Point;
  in: number;
  out: number;
  occupancy?: number;
}

interface Model {
  state: string;
  error?: string;
  camera: string;
  on?: string;
  fps: number;
  target_fps: number | null;
  granted_fps: number | null;
  jitter_p99_ms: number | null;
  latency_p99_ms: number | null;
  missed: number;
  slices: number;
  sees: string;
  zones?: Record<string, Place>;
  lines?: Record<string, Place>;
}

interface Camera {
  state: string;
  fps: number;
  width: number | null;
  height: number | null;
  error?: string;
}

interface Status {
  device: string;
  boot: string;
  uptime_s: number;
  policy: string;
  backend: { description: string; fallback_reason: string | null };
  board?: { name: string | null; jetpack: string | null; power_mode: string | null };
  throttled?: string;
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
    error: string | null;
    waiting: number;
    spool_bytes: number;
    spool_limit_bytes: number;
    spool_error: string | null;
    dropped_results: number;
    dropped_events: number;
  } | null;
}

interface Recent {
  names: string[];
  interval_s: number;
  fps: number[][];
  /** A model, and how many milliseconds ago its turn started and ended. */
  turns: [number, number, number][];
}

interface View {
  size: Point;
  boxes: Record<string, { label: string; score: number; track_id?: number; box: [number, number, number, number] }[]>;
  jpeg: string;
}
