"""The GraphQL documents. Users' text goes in variables only."""

VIEWER = "query { viewer { login } }"

CONTRIBUTIONS = """
query($login: String!, $from: DateTime!, $to: DateTime!) {
  user(login: $login) {
    contributionsCollection(from: $from, to: $to) {
      totalCommitContributions
      totalRepositoriesWithContributedCommits
      totalPullRequestReviewContributions
      totalRepositoriesWithContributedPullRequestReviews
      restrictedContributionsCount
      commits: commitContributionsByRepository(maxRepositories: 100) {
        repository { nameWithOwner }
        contributions { totalCount }
      }
      reviews: pullRequestReviewContributionsByRepository(maxRepositories: 100) {
        repository { nameWithOwner }
        contributions { totalCount }
      }
    }
  }
}"""

# The two `state` fields have different types, so they need different names.
SEARCH = """
query($query: String!, $first: Int!, $after: String) {
  search(type: ISSUE, query: $query, first: $first, after: $after) {
    issueCount
    pageInfo { hasNextPage endCursor }
    nodes {
      ... on Issue { number title url createdAt issueState: state repository { nameWithOwner } }
      ... on PullRequest {
        number title url createdAt pullState: state repository { nameWithOwner } additions deletions
      }
    }
  }
}"""
