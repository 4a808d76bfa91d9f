//! A gate between an AI agent and the things it cannot take back.
