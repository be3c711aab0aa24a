mod night;
mod objects;
mod parts;
mod real;
mod scene;
