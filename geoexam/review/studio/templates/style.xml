<Style>
  .columns { display: flex; flex-wrap: wrap; gap: 8px 24px; align-items: flex-start; }
  .shown { flex: 3 1 440px; min-width: 0; }
  .steps { flex: 2 1 340px; min-width: 0; }
  .columns h2, .columns h3, .columns h4 { white-space: pre-wrap; line-height: 1.3; margin: 4px 0 !important; }
  .columns h2, .columns h3 { font-size: 19px; }
  .columns h4 { font-size: 14px; }
  .quiet h4 { font-weight: 400; }
  .columns sup { margin-left: 12px; top: 0; vertical-align: baseline; opacity: 0.55; }
  .steps:has(.judging:not([style*="none"])) .own { pointer-events: none; opacity: 0.6; }
</Style>
